package nodefile

import "golang.org/x/sys/unix"

// These locks belong to a process, as a topology's worker does.
const setLock, getLock = unix.F_SETLK, unix.F_GETLK
