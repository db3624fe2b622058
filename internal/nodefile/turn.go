package nodefile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An Editor names whoever writes a file. Any number of handles of one editor may be
// open at once, so that a task which is frozen does not shut out its successor.
type Editor uint32

const (
	// An editor holds a shared lock on the byte that is its number past firstFlag,
	// where no file has data.
	firstFlag = 1 << 62
	// turnPatience is how long an editor waits for the others to close a file.
	turnPatience = 2 * time.Second
)

// awaitTurn returns once no other editor has f open. None can until f is closed.
func (e Editor) awaitTurn(f *os.File) error {
	for deadline := time.Now().Add(turnPatience); ; time.Sleep(rand.N(20 * time.Millisecond)) {
		if alone, err := e.tryTurn(f.Fd()); err != nil {
			return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
		} else if alone {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is being written by another topology", f.Name())
		}
	}
}

// tryTurn raises its flag before it looks for others, so of two at least one steps back.
func (e Editor) tryTurn(fd uintptr) (alone bool, err error) {
	own := unix.Flock_t{Type: unix.F_RDLCK, Start: firstFlag + int64(e), Len: 1}
	if err := unix.FcntlFlock(fd, setLock, &own); err != nil {
		return false, err
	}
	below := unix.Flock_t{Type: unix.F_WRLCK, Start: firstFlag - 1, Len: int64(e) + 1}
	above := unix.Flock_t{Type: unix.F_WRLCK, Start: own.Start + 1}
	err = errors.Join(unix.FcntlFlock(fd, getLock, &below), unix.FcntlFlock(fd, getLock, &above))
	if err != nil || below.Type == unix.F_UNLCK && above.Type == unix.F_UNLCK {
		return err == nil, err
	}
	own.Type = unix.F_UNLCK
	return false, unix.FcntlFlock(fd, setLock, &own)
}
