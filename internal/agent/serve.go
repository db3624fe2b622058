package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/supervisor"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	reportTimeout = 600 * time.Millisecond
	// headBytes is how much of a file is compared between nodes. It may be growing.
	headBytes = 4096
)

// Handle serves other nodes.
func (a *Agent) Handle(mux *http.ServeMux) {
	nodeapi.Inspect.Handle(mux, a.inspect)
	nodeapi.Look.Handle(mux, func(_ context.Context, paths []string) ([]nodeapi.Sight, error) {
		sights := make([]nodeapi.Sight, len(paths))
		for i, path := range paths {
			sights[i] = look(path)
		}
		return sights, nil
	})
	nodeapi.Fetch.Handle(mux, func(ctx context.Context, code meta.Hash) (rpc.Empty, error) {
		return rpc.Empty{}, a.supervisor.Fetch(ctx, code)
	})
	nodeapi.ProfileWorker.Handle(mux, func(ctx context.Context, p nodeapi.Profiling) ([]byte, error) {
		return a.supervisor.Profile(ctx, supervisor.Key{Topology: p.Topology, Slot: p.Slot}, p.Request)
	})
	nodeapi.Pressed.Handle(mux, func(_ context.Context, id meta.TopologyID) (bool, error) { return a.keeper.Pressed(id), nil })
	mux.HandleFunc("POST "+nodeapi.SendPath+"{topology}/{slot}", a.serveSend)
	mux.HandleFunc("GET "+nodeapi.TailPath+"{topology}/{slot}", a.relay(workerapi.TailPath))
	mux.HandleFunc("POST "+nodeapi.AskPath+"{topology}/{slot}", a.relay(workerapi.AskPath))
	mux.HandleFunc("POST "+nodeapi.FilesPath+"{topology}", a.serveFiles)
	mux.HandleFunc("GET "+nodeapi.LogsPath+"{topology}", a.serveLogs)
}

func (a *Agent) inspect(ctx context.Context, topology meta.TopologyID) ([]catalog.WorkerReport, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var reports []catalog.WorkerReport
	for _, w := range a.supervisor.Workers() {
		if topology != "" && w.Topology != topology {
			continue
		}
		r := catalog.WorkerReport{
			Topology: w.Topology, Slot: w.Slot, Node: a.cfg.Name, PID: w.PID, Incarnation: w.Incarnation,
			Restarts: w.Restarts, Revision: w.Revision, Crashes: w.Crashes,
		}
		if w.PID != 0 {
			r.Uptime = time.Since(w.Started)
		}
		if w.Report != nil {
			r.Report = *w.Report
		}
		if w.LastExit != nil {
			r.LastExit = strings.Join(append([]string{w.LastExit.Reason}, w.LastExit.Stderr...), "\n")
		}
		reports = append(reports, r)
	}
	var wg sync.WaitGroup
	for i := range reports {
		wg.Go(func() {
			r := &reports[i]
			if report, incarnation, err := a.supervisor.Report(ctx, supervisor.Key{Topology: r.Topology, Slot: r.Slot}); err == nil && incarnation == r.Incarnation {
				r.Report, r.Fresh = report, true
			}
		})
	}
	wg.Wait()
	return reports, nil
}

func look(path string) nodeapi.Sight {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return nodeapi.Sight{Folder: info.IsDir()}
	}
	var head []byte
	if err == nil {
		head, err = readHead(path)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nodeapi.Sight{Problem: err.Error()}
	}
	return nodeapi.Sight{Head: meta.HashOf(head)}
}

func readHead(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, headBytes))
}

// Send passes records to a worker on this node.
func (a *Agent) Send(ctx context.Context, topology meta.TopologyID, slot meta.Slot, send workerapi.Send, records []byte) (workerapi.Receipt, error) {
	return a.supervisor.Send(ctx, supervisor.Key{Topology: topology, Slot: slot}, send, bytes.NewReader(records))
}

// serveSend holds a body in memory, as the node that passed it on does, and
// within that node's bound.
func (a *Agent) serveSend(w http.ResponseWriter, r *http.Request) {
	send, err := workerapi.ParseSend(r)
	slot, slotErr := strconv.Atoi(r.PathValue("slot"))
	if err != nil || slotErr != nil || r.ContentLength < 0 || r.ContentLength > workerapi.MaxSendBytes {
		rpc.WriteError(w, rpc.Errorf(rpc.Invalid, "a send needs a slot, a task and a length within the limit"))
		return
	}
	records := make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, records); err != nil {
		rpc.WriteError(w, rpc.Errorf(rpc.Unavailable, "read the records: %v", err))
		return
	}
	receipt, err := a.Send(r.Context(), meta.TopologyID(r.PathValue("topology")), meta.Slot(slot), send, records)
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	rpc.WriteJSON(w, http.StatusOK, receipt)
}

func (a *Agent) serveLogs(w http.ResponseWriter, r *http.Request) {
	topology := r.PathValue("topology")
	if err := meta.CheckName(topology); err != nil {
		rpc.WriteError(w, rpc.Errorf(rpc.Invalid, "%v", err))
		return
	}
	tail, _ := strconv.Atoi(r.FormValue("tail"))
	follow := r.FormValue("follow") == "true"
	out, flusher := json.NewEncoder(w), http.NewResponseController(w)
	err := a.supervisor.Logs(r.Context(), meta.TopologyID(topology), tail, follow, func(line supervisor.Line) error {
		if err := out.Encode(client.LogLine{Time: line.Time, Node: string(a.cfg.Name), Slot: int(line.Slot), Text: line.Text}); err != nil || !follow {
			return err
		}
		return flusher.Flush()
	})
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
