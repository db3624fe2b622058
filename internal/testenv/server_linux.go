package testenv

import "syscall"

// dieWithParent stops a server whose test panics or times out, and so does not clean up.
func dieWithParent(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }
