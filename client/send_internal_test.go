package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/rpc"
)

// A strictSpout takes at most three records at a time, and none with the text "bad".
type strictSpout struct{ records []string }

func (s *strictSpout) post(seq uint64, body []byte) (Receipt, error) {
	var records []string
	for dec := json.NewDecoder(bytes.NewReader(body)); dec.More(); {
		var record json.RawMessage
		if err := dec.Decode(&record); err != nil {
			return Receipt{}, err
		}
		records = append(records, string(record))
	}
	switch {
	case len(records) > 3:
		return Receipt{}, rpc.Errorf(TooLarge, "too many")
	case bytes.Contains(body, []byte("bad")):
		return Receipt{}, rpc.Errorf(Invalid, "no good")
	case len(records) > 0 && seq != uint64(len(s.records)):
		return Receipt{}, rpc.Errorf(Conflict, "got %d after %d records", seq, len(s.records))
	}
	s.records = append(s.records, records...)
	return Receipt{Next: uint64(len(s.records))}, nil
}

func (s *strictSpout) sendLines(text string) (Receipt, error) {
	sender := lineSender{post: s.post}
	err := sender.run(bufio.NewReaderSize(strings.NewReader(text), 64))
	return sender.total, err
}

func TestARefusedRecordIsNamedByItsLineInTheInput(t *testing.T) {
	var spout strictSpout
	before, after := strings.Repeat("{}\r\n\n", 30), strings.Repeat("{}\n", 10)
	total, err := spout.sendLines(before + `{"bad":1}` + "\n" + after)
	if CodeOf(err) != Invalid || !strings.HasPrefix(err.Error(), "line 61: no good") || total.Accepted != 30 {
		t.Errorf("got %+v, %v", total, err)
	}
	total, err = spout.sendLines(before + `{"good":1}` + "\n" + after)
	if err != nil || total != (Receipt{Accepted: 11, Duplicates: 30, Next: 41}) || spout.records[30] != `{"good":1}` {
		t.Errorf("once mended, got %+v, %v", total, err)
	}
}

func FuzzEachLineIsOneRecord(f *testing.F) {
	for _, seed := range []string{"\ufeff{}\r\n\n{\"a\":1}", "{}{}\n{}", "{\"a\":\n{}}\n", "[{}]", "{\"" + strings.Repeat("x", 100) + "\":1}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var spout strictSpout
		total, err := spout.sendLines(text)
		if total.Accepted != len(spout.records) || err != nil && !strings.HasPrefix(fmt.Sprint(err), "line ") {
			t.Errorf("the spout has %q after %+v, %v", spout.records, total, err)
		}
	})
}
