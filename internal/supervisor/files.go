package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"github.com/spate-stream/spate/internal/nodefile"
)

// fileServer is the name under which the node's program serves files, given its
// grants as JSON.
const fileServer = "spate-files"

// It is done here so that any program which can be a node can be its file server.
func init() {
	if len(os.Args) != 2 || os.Args[0] != fileServer {
		return
	}
	var grants []nodefile.Grant
	err := json.Unmarshal([]byte(os.Args[1]), &grants)
	if err == nil {
		err = nodefile.Serve(os.Stdin, os.Stdout, grants)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// ServeFiles runs a session of package nodefile until either side or ctx ends it, and
// closes requests. A process of the workers' user does the serving, with nothing of
// the node's environment, so that it can reach no more than a worker could.
func (s *Supervisor) ServeFiles(ctx context.Context, grants []nodefile.Grant, requests io.ReadCloser, replies io.Writer) error {
	var copying sync.WaitGroup
	defer copying.Wait()
	defer requests.Close()
	runtime.LockOSThread() // As in runOnce.
	defer runtime.UnlockOSThread()
	program, err := ownProgram()
	if err != nil {
		return err
	}
	argument, err := json.Marshal(grants)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Args, cmd.Env, cmd.Dir = []string{fileServer, string(argument)}, []string{"GOMAXPROCS=1"}, "/"
	cmd.Stdout, cmd.SysProcAttr = replies, processAttributes(s.account.credential())
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	copying.Go(func() {
		_, _ = io.Copy(stdin, requests) // The session is over either way.
		stdin.Close()
	})
	return cmd.Wait()
}
