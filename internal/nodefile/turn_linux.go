package nodefile

import "golang.org/x/sys/unix"

// These locks belong to a handle, and so outlast the closing of another in the process.
const setLock, getLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK
