package nodefile

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// slowAfter is how long a call takes before its node is in doubt.
const slowAfter = 250 * time.Millisecond

// A Remote is the Disk of a node, for one goroutine at a time. It is one session:
// once that has broken, every call on it and on its files fails.
type Remote struct {
	node string
	enc  *gob.Encoder
	dec  *gob.Decoder
	end  func()
	slow func()
	err  error
}

// Dial begins a session with a node through the worker's own. It lasts until ctx ends,
// and calls slow, from another goroutine, whenever the node keeps it waiting.
func Dial(ctx context.Context, via rpc.Target, node string, slow func()) (*Remote, error) {
	ctx, cancel := context.WithCancel(ctx)
	body, requests := io.Pipe()
	context.AfterFunc(ctx, func() { body.Close() })
	var resp *http.Response
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, via.URL+workerapi.FilesPath+node, body)
	if err == nil {
		resp, err = via.Client.Do(req)
	}
	if err == nil {
		context.AfterFunc(ctx, func() { resp.Body.Close() })
		err = rpc.ReadError(resp)
	}
	if err != nil {
		cancel()
		return nil, outage(node, err)
	}
	return &Remote{node: node, enc: gob.NewEncoder(requests), dec: gob.NewDecoder(resp.Body), end: cancel, slow: slow}, nil
}

// outage hides the cause from errors.Is, since the end of a session is not that of a file.
func outage(node string, cause error) error {
	return fmt.Errorf("the files of the node %s are out of reach: %s", node, cause.Error())
}

// Close ends the session.
func (r *Remote) Close() { r.end() }

// Err returns why the session broke, or nil.
func (r *Remote) Err() error { return r.err }

func (r *Remote) call(req request) (answer reply, err error) {
	if r.err != nil {
		return answer, r.err
	}
	defer time.AfterFunc(slowAfter, r.slow).Stop()
	if err = r.enc.Encode(req); err == nil {
		err = r.dec.Decode(&answer)
	}
	if err != nil {
		r.Close()
		r.err = outage(r.node, err)
		return reply{}, r.err
	}
	if answer.Failure != nil {
		return answer, fmt.Errorf("on the node %s: %w", r.node, answer.Failure)
	}
	return answer, nil
}

func (r *Remote) do(req request) error {
	_, err := r.call(req)
	return err
}

// Glob is part of Disk.
func (r *Remote) Glob(pattern string) ([]string, error) {
	answer, err := r.call(request{Op: opGlob, Name: pattern})
	return answer.Names, err
}

// Stat is part of Disk.
func (r *Remote) Stat(name string) (Info, error) {
	answer, err := r.call(request{Op: opStat, Name: name})
	return answer.Info, err
}

// Open is part of Disk.
func (r *Remote) Open(name string) (Handle, error) { return r.open(request{Op: opOpen, Name: name}) }

// Edit is part of Disk.
func (r *Remote) Edit(name string, by Editor) (Handle, error) {
	return r.open(request{Op: opEdit, Name: name, Editor: by})
}

// Remove is part of Disk.
func (r *Remote) Remove(name string) error { return r.do(request{Op: opRemove, Name: name}) }

// Replace is part of Disk.
func (r *Remote) Replace(name string, content io.Reader) error {
	f, err := r.open(request{Op: opStage, Name: name})
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.NewOffsetWriter(f, 0), content); err == nil {
		err = r.do(request{Op: opCommit, File: f.id})
	}
	return errors.Join(err, f.Close())
}

func (r *Remote) open(req request) (remoteFile, error) {
	answer, err := r.call(req)
	return remoteFile{r, answer.File}, err
}

type remoteFile struct {
	on *Remote
	id uint64
}

func (f remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var answer reply
		answer, err = f.on.call(request{Op: opRead, File: f.id, Offset: offset + int64(n), Size: min(len(p)-n, maxData)})
		if n += copy(p[n:], answer.Data); answer.EOF {
			err = io.EOF
		}
	}
	return n, err
}

func (f remoteFile) WriteAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		part := p[n:min(len(p), n+maxData)]
		if err := f.on.do(request{Op: opWrite, File: f.id, Offset: offset + int64(n), Data: part}); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

func (f remoteFile) Info() (Info, error) {
	answer, err := f.on.call(request{Op: opInfo, File: f.id})
	return answer.Info, err
}

func (f remoteFile) Truncate(size int64) error {
	return f.on.do(request{Op: opTruncate, File: f.id, Offset: size})
}

func (f remoteFile) Sync() error  { return f.on.do(request{Op: opSync, File: f.id}) }
func (f remoteFile) Close() error { return f.on.do(request{Op: opClose, File: f.id}) }
