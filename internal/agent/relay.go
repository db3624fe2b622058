package agent

import (
	"bytes"
	"io"
	"net/http"
	"strconv"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/workerapi"
)

// relay passes a call with a small body on to a worker, at path.
func (a *Agent) relay(path string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		slot, err := strconv.Atoi(r.PathValue("slot"))
		var body []byte
		if err == nil {
			body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, workerapi.MaxAskBytes))
		}
		if err != nil {
			rpc.WriteError(w, rpc.BodyError(err))
			return
		}
		key := supervisor.Key{Topology: meta.TopologyID(r.PathValue("topology")), Slot: meta.Slot(slot)}
		reply, err := a.supervisor.Call(r.Context(), key, r.Method, path+"?"+r.URL.RawQuery, bytes.NewReader(body))
		passOn(w, reply, err)
	}
}

// passOn answers with a reply as it comes, and breaks off if that does.
func passOn(w http.ResponseWriter, reply io.ReadCloser, err error) {
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	defer reply.Close()
	out := flushing{w}
	if _, err = out.Write(nil); err == nil {
		_, err = io.Copy(out, reply)
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
