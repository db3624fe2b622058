package client

import (
	"context"
	"io"
)

type progressKey struct{}

// WithProgress returns a context under which Upload tells how many bytes it has
// sent. It does so from another goroutine, and starts again at each node it tries.
func WithProgress(ctx context.Context, progress func(sent, size int64)) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

// watched returns a request's body that reports to the context's function, if any.
func watched(ctx context.Context, body *io.SectionReader) io.Reader {
	if progress, ok := ctx.Value(progressKey{}).(func(sent, size int64)); ok {
		return io.TeeReader(body, &meter{size: body.Size(), progress: progress})
	}
	return body
}

type meter struct {
	sent, size int64
	progress   func(sent, size int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.sent += int64(len(p))
	m.progress(m.sent, m.size)
	return len(p), nil
}
