package program

import "syscall"

// dieWithParent asks for nothing: macOS has no parent-death signal.
func dieWithParent() *syscall.SysProcAttr { return nil }
