package agent

import (
	"io"
	"net/http"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/nodefile"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// maxFileSessions bounds the tasks that use one node's files. Each has a process there.
const maxFileSessions = 64

func (s *session) HandleFiles(mux *http.ServeMux) {
	mux.HandleFunc("POST "+workerapi.FilesPath+"{node}", func(w http.ResponseWriter, r *http.Request) {
		replies, err := s.dialFiles(r)
		passOn(w, replies, err)
	})
}

func (s *session) dialFiles(r *http.Request) (io.ReadCloser, error) {
	t, err := s.topology()
	if err != nil {
		return nil, err
	}
	node := s.cfg.Link.View.State().Nodes[meta.NodeName(r.PathValue("node"))]
	if !node.Worker {
		return nil, rpc.Errorf(rpc.Unavailable, "the cluster has no worker node of that name")
	}
	return s.cfg.Link.Stream(r.Context(), node.ID, http.MethodPost, nodeapi.FilesPath+string(t.ID), r.Body)
}

// serveFiles goes by this node's own view of what the topology has declared.
func (a *Agent) serveFiles(w http.ResponseWriter, r *http.Request) {
	var grants []nodefile.Grant
	t := a.cfg.Link.View.State().TopologyByID(meta.TopologyID(r.PathValue("topology")))
	if t.Running() {
		for _, f := range t.Graph.Files {
			if f.Node == a.cfg.Name {
				grants = append(grants, nodefile.Grant{Path: f.Abs(t.Dir), Write: f.Write})
			}
		}
	}
	if grants == nil {
		rpc.WriteError(w, rpc.Errorf(rpc.Unavailable, "it knows of no file that the topology has tied to it"))
		return
	}
	if !a.serving.TryAcquire(1) {
		rpc.WriteError(w, rpc.Errorf(rpc.Overloaded, "it serves %d tasks already, which is the most", maxFileSessions))
		return
	}
	defer a.serving.Release(1)
	replies := flushing{w}
	_, err := replies.Write(nil)
	if err == nil {
		err = a.supervisor.ServeFiles(r.Context(), grants, r.Body, replies)
	}
	if err != nil && r.Context().Err() == nil {
		a.cfg.Log.Warn("cannot serve a topology's files", "topology", t.Name, "error", err)
	}
}
