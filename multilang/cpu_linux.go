package multilang

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// cpuTime returns the processor time that a process group has used, and whether it wants more.
func cpuTime(group int) (total time.Duration, runnable bool) {
	// These count from the field after the name, which may hold anything. See proc_pid_stat(5).
	const state, pgrp, utime, cstime, clockTick = 0, 2, 11, 14, 10 * time.Millisecond
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // The process may be gone.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) <= cstime || fields[pgrp] != strconv.Itoa(group) {
			continue
		}
		runnable = runnable || fields[state] == "R"
		for _, field := range fields[utime : cstime+1] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * clockTick
		}
	}
	return total, runnable
}
