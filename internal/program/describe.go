package program

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	describeTimeout = 20 * time.Second
	maxComplaint    = 16 << 10
)

// Describe returns the program's graph, and each file that must go with it.
func (p *Program) Describe(ctx context.Context, args []string) (d workerapi.Description, err error) {
	if p.isPipeline {
		d, err = p.describePipeline(args)
	} else if d, err = p.ask(ctx, args); err == nil {
		var dir string
		if dir, err = os.Getwd(); err == nil {
			d.Include, err = bundle.List(d.Include, bundle.DataPaths(&d.Graph, dir))
		}
	}
	p.files = d.Include
	return d, err
}

// ask runs the program as far as spate.Main, which describes it.
func (p *Program) ask(ctx context.Context, args []string) (workerapi.Description, error) {
	var d workerapi.Description
	// A file, unlike a pipe, needs no reader, and no child can hold it open.
	answer, err := os.CreateTemp("", "spate-describe-")
	if err != nil {
		return d, err
	}
	defer answer.Close()
	os.Remove(answer.Name())

	limited, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	var output complaint
	cmd := exec.CommandContext(limited, p.Path, args...)
	cmd.Env = append(os.Environ(), workerapi.EnvMode+"="+workerapi.ModeDescribe)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &output, &output, []*os.File{answer}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 100 * time.Millisecond
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return d, ctx.Err()
	case limited.Err() != nil:
		return d, fmt.Errorf("%s did not reach spate.Main within %s; its main function must build a topology and pass it to spate.Main%s", p.target, describeTimeout, output)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return d, fmt.Errorf("%s did not give its topology (%w)%s", p.target, err, output)
	}

	switch err := json.NewDecoder(io.NewSectionReader(answer, 0, rpc.MaxBody)).Decode(&d); {
	case errors.Is(err, io.EOF):
		return d, fmt.Errorf("%s ended without calling spate.Main; its main function must build a topology and pass it to spate.Main%s", p.target, output)
	case err != nil:
		return d, fmt.Errorf("read the topology of %s; build it with this release of Spate: %w", p.target, err)
	}
	return d, nil
}

// A complaint keeps the start of what a program printed.
type complaint []byte

func (c *complaint) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), maxComplaint-len(*c))]...)
	return len(p), nil
}

// String returns the text as the end of an error message.
func (c complaint) String() string {
	if text := bytes.TrimSpace(c); len(text) > 0 {
		return ":\n" + string(text)
	}
	return ""
}
