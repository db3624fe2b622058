package testenv

import "syscall"

func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
