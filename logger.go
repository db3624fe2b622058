package spate

import (
	"context"
	"io"
	"log/slog"
	"slices"
)

func newLogger(w io.Writer) *slog.Logger {
	return slog.New(stackHandler{slog.NewTextHandler(w, nil), w})
}

// A stackHandler prints the attribute "stack" below its record, as Go prints a
// stack, and not quoted on one line.
type stackHandler struct {
	slog.Handler
	w io.Writer
}

func (h stackHandler) Handle(ctx context.Context, r slog.Record) error {
	attrs := slices.Collect(r.Attrs)
	i := slices.IndexFunc(attrs, func(a slog.Attr) bool { return a.Key == "stack" })
	if i < 0 {
		return h.Handler.Handle(ctx, r)
	}
	stack := attrs[i].Value.String()
	r = slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.AddAttrs(slices.Delete(attrs, i, i+1)...)
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	_, err := io.WriteString(h.w, stack)
	return err
}

func (h stackHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return stackHandler{h.Handler.WithAttrs(attrs), h.w}
}

func (h stackHandler) WithGroup(name string) slog.Handler {
	return stackHandler{h.Handler.WithGroup(name), h.w}
}
