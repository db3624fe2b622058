package flow

import (
	"fmt"
	"runtime/debug"
)

// A Panic is a panic in user code.
type Panic struct {
	Value string
	Stack string
}

func (p *Panic) Error() string { return "panic: " + p.Value }

// Catch calls f, and returns a panic in it as a *Panic.
func Catch(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Value: fmt.Sprint(value), Stack: string(debug.Stack())}
		}
	}()
	return f()
}
