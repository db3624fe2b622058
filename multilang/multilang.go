// Package multilang runs spouts and bolts that are written in other languages, as
// child processes that speak Apache Storm's multilang protocol.
//
// Each task has one child. A child that exits, hangs or breaks the protocol is
// started again, and the tuples that it held are replayed. Declare its streams as
// for any component, with Emits and EmitsOn.
package multilang

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spate-stream/spate/topology"
)

// The limits of a Command that sets none.
const (
	DefaultTimeout      = 30 * time.Second
	DefaultStartTimeout = 5 * time.Minute
)

// A Command says how to start a child.
type Command struct {
	// Args is the program and its arguments. No shell is involved.
	Args []string
	// Dir is the folder in which the child runs. It starts at the worker's own,
	// which holds the files that were deployed with the topology.
	Dir string
	// Env adds to the worker's environment. A PATH is appended to the worker's.
	Env map[string]string
	// Secrets are more variables, whose functions are called as each child starts.
	Secrets map[string]func() (string, error)
	// Conf is added to the configuration that the child gets in its handshake.
	Conf map[string]topology.Value
	// Timeout is how long a child that owes an answer may be silent and idle.
	Timeout time.Duration
	// BusyTimeout is how long it may be silent while it uses the processor. The
	// default is ten times Timeout.
	BusyTimeout time.Duration
	// StartTimeout takes the place of both until a child has begun to work.
	StartTimeout time.Duration
}

// Run returns the command with these arguments and default settings.
func Run(args ...string) Command { return Command{Args: args} }

// Validate reports what is wrong with the command.
func (c Command) Validate() error {
	var errs []error
	if len(c.Args) == 0 || c.Args[0] == "" {
		errs = append(errs, errors.New("the command names no program"))
	}
	if min(c.Timeout, c.BusyTimeout, c.StartTimeout) < 0 {
		errs = append(errs, errors.New("a timeout is negative"))
	}
	checkName := func(name string) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			errs = append(errs, fmt.Errorf("%q cannot name an environment variable", name))
		}
	}
	for name := range c.Env {
		checkName(name)
	}
	for name := range c.Secrets {
		checkName(name)
	}
	return errors.Join(errs...)
}
