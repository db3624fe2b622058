package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

const usageInterval = 100 * time.Millisecond

// processAttributes puts a worker in a group of its own. The kernel kills it
// when the node dies, even if it is frozen and cannot see its sockets close.
func processAttributes(user *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Credential: user}
}

func readUsage(pid int) (usage, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return usage{}, err
	}
	// The second field is a name in brackets, which may hold anything. See proc_pid_stat(5).
	const state, residentPages = 0, 21
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= residentPages {
		return usage{}, fmt.Errorf("the status of process %d is cut short", pid)
	}
	pages, err := strconv.ParseInt(string(fields[residentPages]), 10, 64)
	return usage{resident: pages * int64(os.Getpagesize()), stopped: string(fields[state]) == "T"}, err
}

// ownProgram returns a path to this program that holds through an upgrade of its file,
// and for a user who cannot enter its folder.
func ownProgram() (string, error) { return "/proc/self/exe", nil }
