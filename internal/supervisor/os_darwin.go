package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const usageInterval = time.Second

// processAttributes puts a worker in a group of its own. It exits when its node
// dies, since its sockets then close.
func processAttributes(user *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Credential: user}
}

// readUsage asks ps, because the calls that it makes need cgo.
func readUsage(pid int) (usage, error) {
	out, err := exec.Command("/bin/ps", "-o", "rss=", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return usage{}, err
	}
	var kib int64
	var state string
	if _, err := fmt.Sscan(string(out), &kib, &state); err != nil {
		return usage{}, err
	}
	return usage{resident: kib << 10, stopped: state[0] == 'T'}, nil
}

func ownProgram() (string, error) { return os.Executable() }
