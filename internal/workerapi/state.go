package workerapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Rewind gives up a run of an Exact graph: if that is the plan's Run, one Raft
// entry raises the generation and makes it the Run. Either way the reply is the
// current run's start. Its checkpoint cannot change until this worker takes part.
// A Commit for a run that is over, or that names a file which is gone, fails with
// rpc.Conflict.
const Rewind rpc.Method[meta.Generation, Start] = "/v1/rewind"

// StatePath and then a hash is a file of the topology's managed state. PUT
// returns once the body is durable on two machines, and GET takes a Range header.
const StatePath = "/v1/state/"

// KeepState keeps a file that no checkpoint names yet from being removed, for
// longer than KeepStateEvery.
const KeepState rpc.Method[meta.Hash, rpc.Empty] = "/v1/keep-state"

// KeepStateEvery leaves time for several calls to fail.
const KeepStateEvery = 20 * time.Second

// PutState stores a file through a node.
func PutState(ctx context.Context, node rpc.Target, hash meta.Hash, data []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, node.URL+StatePath+string(hash), bytes.NewReader(data))
	if err != nil {
		return err
	}
	return exchange(node, req, nil)
}

// ReadState reads part of a file, of at least one byte, through a node.
func ReadState(ctx context.Context, node rpc.Target, hash meta.Hash, offset, length int64) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, node.URL+StatePath+string(hash), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	data := make([]byte, length)
	return data, exchange(node, req, data)
}

func exchange(node rpc.Target, req *http.Request, reply []byte) error {
	resp, err := node.Client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := rpc.ReadError(resp); err != nil {
		return err
	}
	_, err = io.ReadFull(resp.Body, reply)
	return err
}
