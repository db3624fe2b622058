package supervisor

import (
	"context"
	"net/http"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// handler serves the calls of p.
func (p *process) handler(session Session) http.Handler {
	mux := http.NewServeMux()
	handle(p, mux, workerapi.Hello, p.hello)
	handle(p, mux, workerapi.Register, func(ctx context.Context, r workerapi.Registration) (workerapi.Start, error) {
		start, err := session.Register(ctx, r)
		if err == nil {
			p.incarnation.Store(uint64(start.Incarnation))
		}
		return start, err
	})
	handle(p, mux, workerapi.Certify, session.Certify)
	handle(p, mux, workerapi.Watch, session.Watch)
	handle(p, mux, workerapi.Rewind, session.Rewind)
	handle(p, mux, workerapi.Commit, func(ctx context.Context, c meta.Commit) (rpc.Empty, error) {
		return rpc.Empty{}, session.Commit(ctx, c)
	})
	handle(p, mux, workerapi.PutBlob, func(ctx context.Context, data []byte) (rpc.Empty, error) {
		return rpc.Empty{}, session.PutBlob(ctx, data)
	})
	handle(p, mux, workerapi.GetBlob, session.GetBlob)
	session.HandleLogs(mux)
	session.HandleState(mux)
	session.HandleFiles(mux)
	return mux
}

// handle serves one method, and stops a process that is told it was replaced:
// it should exit by itself, but it runs the user's code.
func handle[Request, Reply any](p *process, mux *http.ServeMux, method rpc.Method[Request, Reply], serve func(context.Context, Request) (Reply, error)) {
	method.Handle(mux, func(ctx context.Context, request Request) (Reply, error) {
		reply, err := serve(ctx, request)
		if rpc.CodeOf(err) == rpc.Replaced {
			p.stop(errReplaced)
		}
		return reply, err
	})
}

func (p *process) hello(_ context.Context, d workerapi.Description) (workerapi.Setup, error) {
	p.greeted.Store(true)
	if d.Protocol != workerapi.Protocol {
		return workerapi.Setup{}, rpc.Errorf(rpc.Invalid,
			"the program speaks protocol %d and this node speaks %d; build it with the node's release of Spate and submit it again",
			d.Protocol, workerapi.Protocol)
	}
	return p.setup, nil
}
