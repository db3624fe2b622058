package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// Resident returns the resident bytes of some processes together, all of which must still run.
func Resident(ctx context.Context, pids ...int) (total uint64, err error) {
	args := []string{"-o", "rss="}
	for _, pid := range pids {
		args = append(args, "-p", strconv.Itoa(pid))
	}
	output, err := exec.CommandContext(ctx, "ps", args...).Output()
	if err != nil {
		return 0, fmt.Errorf("ask ps for memory: %w", err)
	}
	sizes := strings.Fields(string(output))
	if len(sizes) != len(pids) {
		return 0, fmt.Errorf("only %d of %d processes still run", len(sizes), len(pids))
	}
	kib, err := sum(sizes)
	return kib << 10, err
}

// CPU returns the processor time that a process has used. It needs Linux.
func CPU(pid int) (time.Duration, error) {
	const tick, userTime = 10 * time.Millisecond, 11 // System time is the field after.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	ticks, err := sum(fields[userTime : userTime+2])
	return time.Duration(ticks) * tick, err
}

func sum(numbers []string) (total uint64, err error) {
	for _, text := range numbers {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
