package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// MaxSendBytes bounds the records of one Batch.
const MaxSendBytes = workerapi.MaxSendBytes

// sendBatchBytes is how much SendLines puts in a batch, if it has that much.
const sendBatchBytes = 1 << 20

// A Batch is records for an HTTP spout. It is taken whole or not at all.
type Batch struct {
	// Producer, if set, makes repeats harmless: its records are numbered from 0,
	// and Seq is the number of the first one here. Those that were taken before
	// are skipped, and a gap is refused with Conflict.
	Producer string
	Seq      uint64
	// Records is JSON or JSON Lines.
	Records []byte
}

// A Receipt confirms that records are safe.
type Receipt = workerapi.Receipt

// Send returns once every record of the batch is accepted. A batch without a
// producer is not repeated once it may have been taken: that fails with Unknown.
func (c *Client) Send(ctx context.Context, topology, spout string, b Batch) (receipt Receipt, err error) {
	path := topologyPath(topology) + "/spouts/" + url.PathEscape(spout)
	if b.Producer != "" {
		path += "?" + url.Values{"producer": {b.Producer}, "seq": {strconv.FormatUint(b.Seq, 10)}}.Encode()
	}
	err = c.retry(ctx, func(node string) (err error) {
		receipt, err = callNode[Receipt](ctx, c, node, http.MethodPost, path, "", bytes.NewReader(b.Records))
		if b.Producer == "" && CodeOf(err) == Unknown {
			return finalError{err}
		}
		return err
	})
	return receipt, err
}

// SendLines sends JSON Lines, one object a line, and has each accepted exactly
// once. Given the same producer and input again, it skips what was accepted
// before, and counts that as duplicates. It waits for as long as the topology is
// overloaded. At a line that cannot be a record it fails, having sent those
// before it. Progress, unless nil, is called with the totals after each batch.
func (c *Client) SendLines(ctx context.Context, topology, spout, producer string, input io.Reader, progress func(Receipt)) (Receipt, error) {
	if producer == "" {
		return Receipt{}, rpc.Errorf(Invalid, "sending lines exactly once needs a producer id")
	}
	s := &lineSender{progress: progress, post: func(seq uint64, records []byte) (Receipt, error) {
		for {
			receipt, err := c.Send(ctx, topology, spout, Batch{producer, seq, records})
			if CodeOf(err) != Overloaded || c.patience == 0 || ctx.Err() != nil {
				return receipt, err
			}
		}
	}}
	err := s.run(bufio.NewReaderSize(input, sendBatchBytes))
	return s.total, err
}

// A lineSender is one call of SendLines.
type lineSender struct {
	post     func(seq uint64, records []byte) (Receipt, error)
	progress func(Receipt)
	total    Receipt
}

// A line is a record of a batch: its number in the input, and where it is in the batch.
type line struct{ number, start, end int }

func (s *lineSender) run(input *bufio.Reader) error {
	if err := s.send(nil, nil); err != nil {
		return err
	}
	var text []byte
	var lines []line
	for skip, number := s.total.Next, 1; ; number++ {
		record, readErr := readRecord(input, number)
		if len(record) > 0 && uint64(s.total.Duplicates) < skip {
			s.total.Duplicates++
		} else if len(record) > 0 {
			lines = append(lines, line{number, len(text), len(text) + len(record) + 1})
			text = append(append(text, record...), '\n')
		}
		// Without a whole line in hand the next read may block, so send first.
		ahead, _ := input.Peek(input.Buffered())
		if len(lines) > 0 && (readErr != nil || bytes.IndexByte(ahead, '\n') < 0) {
			if err := s.send(text, lines); err != nil {
				return err
			}
			// The transport may still be reading a body whose attempt was given up.
			text, lines = make([]byte, 0, len(text)), lines[:0]
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// send has some lines of a batch accepted. It halves those that are refused, to send
// as many as it can and to find the one at fault.
func (s *lineSender) send(text []byte, lines []line) error {
	var records []byte
	if len(lines) > 0 {
		records = text[lines[0].start:lines[len(lines)-1].end]
	}
	receipt, err := s.post(uint64(s.total.Accepted+s.total.Duplicates), records)
	switch refused := CodeOf(err) == Invalid || CodeOf(err) == TooLarge; {
	case refused && len(lines) == 1:
		return rpc.Errorf(CodeOf(err), "line %d: %v; the lines before it were sent", lines[0].number, err)
	case refused && len(lines) > 1:
		if err := s.send(text, lines[:len(lines)/2]); err != nil {
			return err
		}
		return s.send(text, lines[len(lines)/2:])
	case err != nil:
		return err
	}
	// A duplicate here is this call's own record, from a retry.
	s.total.Accepted, s.total.Next = s.total.Accepted+len(lines), receipt.Next
	if s.progress != nil {
		s.progress(s.total)
	}
	return nil
}

// readRecord returns the JSON object on the next line, or nothing if the line is
// blank. The last record may come together with io.EOF.
func readRecord(r *bufio.Reader, number int) ([]byte, error) {
	text, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		text = bytes.Clone(text)
	}
	for errors.Is(err, bufio.ErrBufferFull) && len(text) < MaxSendBytes {
		var more []byte
		more, err = r.ReadSlice('\n')
		text = append(text, more...)
	}
	if len(text) >= MaxSendBytes {
		return nil, rpc.Errorf(TooLarge, "line %d: the record is larger than 8 MiB; the lines before it were sent", number)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read line %d: %w", number, err)
	}
	if number == 1 {
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
	}
	// Each line must be one record, or their numbers would differ from the spout's. It says what else is wrong.
	text = bytes.TrimSpace(text)
	if len(text) > 0 && (text[0] != '{' || !jsontext.Value(text).IsValid(lenient...)) {
		return nil, rpc.Errorf(Invalid, "line %d is not a JSON object; the lines before it were sent", number)
	}
	return text, err
}

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
