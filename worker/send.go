package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/topology"
)

const (
	// A send waits roomPatience for room in the intake, and then logPatience for
	// the log, before its sender is told why not.
	roomPatience = 500 * time.Millisecond
	logPatience  = 2 * time.Second
	// maxSendEncoded bounds a send's records once each has all its fields.
	maxSendEncoded = 24 << 20
	// Records are guessed to take as much room as their text, up to maxSendGuess.
	maxSendGuess = 2 << 20
)

// Send gives an HTTP spout the records in a body of JSON or JSON Lines, and
// returns once they are accepted. Its errors carry an rpc.Code.
func (w *Worker) Send(ctx context.Context, send workerapi.Send, body string) (workerapi.Receipt, error) {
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
func parseRecords(body string, fields []string) ([][]byte, error) {
	text := strings.TrimPrefix(body, "\ufeff")
	parser, err := format.JSONL{}.NewParser(fields)
	if err != nil {
		return nil, err
	}
	p := recordParser{parser: parser, values: make([]topology.Value, len(fields)), encoded: make([]byte, 0, min(len(text), maxSendGuess))}
	// JSON Lines need no other pass to find where each record ends.
	offset := 0
	for line := range strings.Lines(text) {
		if p.add(line) != nil {
			break
		}
		offset += len(line)
	}
	if at, err := p.addAll(text[offset:]); err != nil {
		code := rpc.Invalid
		if rpc.CodeOf(err) == rpc.TooLarge {
			code = rpc.TooLarge
		}
		if !strings.Contains(strings.TrimRight(text, "\r\n"), "\n") {
			return nil, rpc.Errorf(code, "%v", err)
		}
		line := 1 + strings.Count(strings.TrimRight(text[:min(offset+at+1, len(text))], " \t\r\n"), "\n")
		return nil, rpc.Errorf(code, "line %d: %v; no record of the request was taken", line, err)
	}
	records := make([][]byte, len(p.ends))
	for i, start := 0, 0; i < len(records); i++ {
		records[i], start = p.encoded[start:p.ends[i]], p.ends[i]
	}
	return records, nil
}

type recordParser struct {
	parser format.Parser
	values []topology.Value
	// encoded holds the records so far, each up to its entry in ends.
	encoded []byte
	ends    []int
}

// addAll adds the records of JSON in any layout. With an error it returns where that is.
func (p *recordParser) addAll(text string) (offset int, err error) {
	d := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	list := len(p.ends) == 0 && d.PeekKind() == '['
	if list {
		_, _ = d.ReadToken() // It has been peeked.
	}
	for !list || d.PeekKind() != ']' {
		value, err := d.ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			// The record may have gone past a limit before its syntax went wrong.
			if begun := strings.TrimLeft(text[d.InputOffset():], ", \t\r\n"); nesting(begun) > batch.MaxDepth {
				return int(syntax.ByteOffset), fmt.Errorf("lists and objects nest more than %d deep", batch.MaxDepth)
			}
			return int(syntax.ByteOffset), syntax.Err
		}
		switch {
		case errors.Is(err, io.EOF):
			return 0, nil
		case err != nil:
		case value.Kind() != '{':
			err = fmt.Errorf("a record must be a JSON object, and this starts with %.40s", value)
		default:
			err = p.add(string(value))
		}
		if err != nil {
			return int(d.InputOffset()) - len(value), err
		}
	}
	_, _ = d.ReadToken() // It has been peeked.
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return int(d.InputOffset()), errors.New("a list of records must be all that the request holds")
	}
	return 0, nil
}

// nesting returns how deep JSON goes, up to just past the limit.
func nesting(text string) int {
	d := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	for d.StackDepth() <= batch.MaxDepth {
		if _, err := d.ReadToken(); err != nil {
			break
		}
	}
	return d.StackDepth()
}

// add adds one object, unless text is blank. After an error it has added nothing.
func (p *recordParser) add(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("the record is not UTF-8")
	}
	clear(p.values)
	if err := p.parser.Parse(text, p.values); errors.Is(err, format.ErrSkip) {
		return nil
	} else if err != nil {
		return err
	}
	encoded := p.encoded
	for _, v := range p.values {
		encoded = batch.Append(encoded, batch.Boxed(v).Unbox())
	}
	switch {
	case len(encoded)-len(p.encoded) > batch.MaxTuple:
		return rpc.Errorf(rpc.TooLarge, "the record is larger than 8 MiB")
	case len(p.ends) == workerapi.MaxSendRecords || len(encoded) > maxSendEncoded:
		return rpc.Errorf(rpc.TooLarge, "the request holds too many records; split it")
	}
	p.encoded, p.ends = encoded, append(p.ends, len(encoded))
	return nil
}
