package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// MaxSendBytes bounds the records of one Batch.
const MaxSendBytes = workerapi.MaxSendBytes

// sendBatchBytes is how much SendLines puts in a batch, if it has that much.
const sendBatchBytes = 256 << 10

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
// overloaded. At a line that is not a JSON object it fails, having sent those
// before it. Progress, unless nil, is called with the totals after each batch.
func (c *Client) SendLines(ctx context.Context, topology, spout, producer string, input io.Reader, progress func(Receipt)) (Receipt, error) {
	if producer == "" {
		return Receipt{}, rpc.Errorf(Invalid, "sending lines exactly once needs a producer id")
	}
	var (
		total Receipt
		batch = Batch{Producer: producer}
		read  uint64 // records so far
	)
	flush := func() error {
		receipt, err := c.Send(ctx, topology, spout, batch)
		for CodeOf(err) == Overloaded && c.patience > 0 && ctx.Err() == nil {
			receipt, err = c.Send(ctx, topology, spout, batch)
		}
		if err != nil {
			return err
		}
		// A duplicate here is this call's own record, from a retry.
		total.Accepted += int(read - batch.Seq)
		total.Next = receipt.Next
		batch.Seq, batch.Records = read, nil
		if progress != nil {
			progress(total)
		}
		return nil
	}
	if err := flush(); err != nil {
		return total, err
	}
	skip := total.Next
	lines := bufio.NewReaderSize(input, sendBatchBytes)
	for number := 1; ; number++ {
		record, readErr := readRecord(lines, number)
		if len(batch.Records)+len(record) >= MaxSendBytes {
			if err := flush(); err != nil {
				return total, err
			}
		}
		if len(record) > 0 {
			if read++; read <= skip {
				total.Duplicates++
				batch.Seq = read
			} else {
				batch.Records = append(append(batch.Records, record...), '\n')
			}
		}
		// Without a whole line in hand the next read may block, so send first.
		ahead, _ := lines.Peek(lines.Buffered())
		if len(batch.Records) > 0 && (readErr != nil || len(batch.Records) >= sendBatchBytes || bytes.IndexByte(ahead, '\n') < 0) {
			if err := flush(); err != nil {
				return total, err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return total, nil
		} else if readErr != nil {
			return total, readErr
		}
	}
}

// readRecord returns the JSON object on the next line, or nothing if the line is
// blank. The last record may come together with io.EOF.
func readRecord(r *bufio.Reader, number int) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = bytes.Clone(line)
	}
	for errors.Is(err, bufio.ErrBufferFull) && len(line) < MaxSendBytes {
		var more []byte
		more, err = r.ReadSlice('\n')
		line = append(line, more...)
	}
	if len(line) >= MaxSendBytes {
		return nil, rpc.Errorf(TooLarge, "line %d is longer than a record may be, %d bytes", number, MaxSendBytes)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read line %d: %w", number, err)
	}
	if number == 1 {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	line = bytes.TrimSpace(line)
	if len(line) > 0 && (line[0] != '{' || !json.Valid(line)) {
		return nil, rpc.Errorf(Invalid, "line %d is not a JSON object; the lines before it were sent", number)
	}
	return line, err
}
