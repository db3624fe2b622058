package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// The test program is also the worker. Its argument says how it behaves.
func TestMain(m *testing.M) {
	if os.Getenv(workerapi.EnvMode) == workerapi.ModeWorker {
		fakeWorker(os.Args[1])
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fakeWorker(behaviour string) {
	time.AfterFunc(time.Minute, func() { os.Exit(9) })
	switch behaviour {
	case "usage":
		fmt.Fprintln(os.Stderr, "flag provided but not defined: -x")
		os.Exit(2)
	case "mute":
		select {}
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
	}

	ctx := context.Background()
	node := must(workerapi.NewCaller(must(workerapi.Inherited(workerapi.NodeFD)))).Target
	var hung atomic.Bool
	mux := http.NewServeMux()
	workerapi.Report.Handle(mux, func(context.Context, rpc.Empty) (meta.Report, error) {
		if hung.Load() {
			select {}
		}
		return meta.Report{Plan: 42}, nil
	})
	mux.HandleFunc(workerapi.SendPath, func(w http.ResponseWriter, r *http.Request) {
		send, lines := must(workerapi.ParseSend(r)), bytes.Count(must(io.ReadAll(r.Body)), []byte("\n"))
		if lines == 0 {
			rpc.WriteError(w, rpc.Errorf(rpc.Overloaded, "behind"))
			return
		}
		rpc.WriteJSON(w, http.StatusOK, workerapi.Receipt{Accepted: lines, Next: send.Seq + uint64(lines)})
	})
	served := must(workerapi.Inherited(workerapi.WorkerFD))

	hello := workerapi.Description{Protocol: workerapi.Protocol}
	if behaviour == "future" {
		hello.Protocol++
	}
	setup := must(workerapi.Hello.Call(ctx, node, hello))
	fmt.Println("dir", must(os.Getwd()))
	fmt.Println("uid", os.Getuid())
	fmt.Println("scratch", os.WriteFile(setup.ScratchDir+"/file", nil, 0o600))
	for _, setting := range os.Environ() {
		fmt.Println("env", setting)
	}
	if behaviour == "stubborn" {
		child := exec.Command("sleep", "60")
		must(0, child.Start())
		fmt.Println("child", child.Process.Pid)
	}
	terminated := make(chan os.Signal, 1)
	if behaviour == "tidy" {
		signal.Notify(terminated, syscall.SIGTERM)
	}
	fmt.Println("registering")
	must(workerapi.Register.Call(ctx, node, workerapi.Registration{}))
	hung.Store(behaviour == "hang")

	go func() {
		switch behaviour {
		case "panic":
			for range 50 {
				go func() { select {} }()
			}
			panic("out of cheese")
		case "hog":
			held := bytes.Repeat([]byte{1}, 300<<20)
			time.Sleep(time.Minute)
			runtime.KeepAlive(held)
		case "busy":
			for range 4 * runtime.GOMAXPROCS(0) {
				go func() {
					for start := time.Now(); time.Since(start) < time.Minute; {
						continue
					}
				}()
			}
		case "tidy":
			<-terminated
			must(workerapi.Commit.Call(ctx, node, meta.Commit{}))
			os.Exit(0)
		default:
			_, _ = workerapi.Watch.Call(ctx, node, 0) // It ignores being replaced.
		}
	}()
	workerapi.Serve(ctx, served, mux)
}
