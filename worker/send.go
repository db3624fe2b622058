package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

const (
	// A send waits roomPatience for room in the intake, and then logPatience for
	// the log, before its sender is told why not.
	roomPatience = 500 * time.Millisecond
	logPatience  = 2 * time.Second
	// maxSendEncoded bounds a send's records once each has all its fields.
	maxSendEncoded = 24 << 20
)

// Send gives an HTTP spout the records in a body of JSON or JSON Lines, and
// returns once they are accepted. Its errors carry an rpc.Code.
func (w *Worker) Send(ctx context.Context, send workerapi.Send, body []byte) (workerapi.Receipt, error) {
	s := w.feedNamed(send.Task)
	if s == nil || s.kind != meta.HTTP {
		return workerapi.Receipt{}, rpc.Errorf(rpc.NotFound, "this worker has no HTTP spout task %q", send.Task)
	}
	records, err := parseRecords(body, s.Self.Component.Streams[0].Fields)
	if err != nil {
		return workerapi.Receipt{}, err
	}
	room, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	ticket, err := s.intake.Offer(room, flow.Offer{Producer: send.Producer, Seq: send.Seq, Records: records})
	if err != nil {
		if why := s.stalled(); why != "" && rpc.Temporary(err) {
			err = rpc.Errorf(rpc.CodeOf(err), "%s", why)
		}
		return workerapi.Receipt{}, err
	}
	for {
		select {
		case <-ticket.Accepted:
			fault.Point("spout.before-confirm")
			return workerapi.Receipt{Accepted: len(records) - ticket.Repeats, Duplicates: ticket.Repeats, Next: ticket.Next}, nil
		case <-time.After(logPatience):
			if why := s.stalled(); why != "" {
				return workerapi.Receipt{}, rpc.Errorf(rpc.Unknown, "the records are not accepted yet, but may be later: %s", why)
			}
		case <-ctx.Done():
			return workerapi.Receipt{}, ctx.Err()
		case <-w.ctx.Done():
			return workerapi.Receipt{}, rpc.Errorf(rpc.Unknown, "the worker stopped before it could confirm the records")
		}
	}
}

// parseRecords encodes the given fields of each object in body, which is either
// objects one after another or one list of them.
func parseRecords(body []byte, fields []string) ([][]byte, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	p := recordParser{d: jsontext.NewDecoder(bytes.NewBuffer(body)), fields: fields, values: make([]batch.Value, len(fields))}
	if err := p.all(); err != nil {
		offset := p.d.InputOffset()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset, err = syntax.ByteOffset, syntax.Err
		}
		code := rpc.Invalid
		if rpc.CodeOf(err) == rpc.TooLarge {
			code = rpc.TooLarge
		}
		line := 1 + bytes.Count(bytes.TrimRight(body[:min(int(offset)+1, len(body))], " \t\r\n"), []byte("\n"))
		return nil, rpc.Errorf(code, "line %d: %v; no record of the request was taken", line, err)
	}
	records := make([][]byte, len(p.ends))
	for i, start := 0, 0; i < len(records); i++ {
		records[i], start = p.encoded[start:p.ends[i]], p.ends[i]
	}
	return records, nil
}

type recordParser struct {
	d      *jsontext.Decoder
	fields []string
	values []batch.Value
	// encoded holds the records so far, each up to its entry in ends.
	encoded []byte
	ends    []int
}

func (p *recordParser) all() error {
	list := p.d.PeekKind() == '['
	if list {
		_, _ = p.d.ReadToken() // It has been peeked.
	}
	for {
		token, err := p.d.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case token.Kind() == ']':
			if _, err := p.d.ReadToken(); !errors.Is(err, io.EOF) {
				return errors.New("a list of records must be all that the request holds")
			}
			return nil
		case token.Kind() != '{':
			return fmt.Errorf("a record must be a JSON object, and this starts with %.40s", token)
		}
		if err := p.record(); err != nil {
			return err
		}
	}
}

// record reads the rest of an object.
func (p *recordParser) record() error {
	clear(p.values)
	rest, others := slices.Index(p.fields, meta.Rest), []batch.Entry(nil)
	for {
		name, err := p.d.ReadToken()
		if err != nil {
			return err
		}
		if name.Kind() == '}' {
			break
		}
		if i := slices.Index(p.fields, name.String()); i >= 0 && i != rest {
			p.values[i], err = batch.ReadJSON(p.d)
		} else if rest >= 0 {
			others = append(others, batch.Entry{Key: name.String()})
			others[len(others)-1].Value, err = batch.ReadJSON(p.d)
		} else {
			err = p.d.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if rest >= 0 {
		p.values[rest] = batch.MapValue(others)
	}
	start := len(p.encoded)
	for _, v := range p.values {
		p.encoded = batch.Append(p.encoded, v)
	}
	p.ends = append(p.ends, len(p.encoded))
	switch {
	case len(p.encoded)-start > batch.MaxTuple:
		return rpc.Errorf(rpc.TooLarge, "the record is larger than 8 MiB")
	case len(p.encoded)+4*len(p.ends) > maxSendEncoded:
		return rpc.Errorf(rpc.TooLarge, "the request holds too many records; split it")
	}
	return nil
}
