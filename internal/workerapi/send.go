package workerapi

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// SendPath is where a node posts records to its worker. The query is that of a
// Send, the body is the client's JSON or JSON Lines as it came, and the reply is
// a Receipt once every record is accepted. A request is taken whole or not at all.
const SendPath = "/v1/send"

// Limits on a send.
const (
	MaxSendBytes     = 16 << 20
	MaxSendRecords   = 1_000_000
	MaxProducerBytes = 128
)

// A Send addresses records to a task of an HTTP spout.
type Send struct {
	Task meta.TaskName
	// Producer, if set, makes repeats harmless: its records are numbered from 0,
	// and Seq is the number of the first one in the body. Those that were taken
	// before are skipped, and a gap is refused with rpc.Conflict.
	Producer string
	Seq      uint64
}

// A Receipt confirms a send.
type Receipt struct {
	Accepted   int `json:"accepted"`
	Duplicates int `json:"duplicates"`
	// Next is the number that the producer's next new record must have. A send
	// with no records reads it.
	Next uint64 `json:"next"`
}

// ProducerTask returns the index of the spout task that takes a producer's
// records. It is part of the stored format: that task's log remembers the producer.
func ProducerTask(producer string, parallelism int) int {
	return int(xxh3.HashString(producer) % uint64(parallelism))
}

// Query encodes s for SendPath.
func (s Send) Query() string {
	q := url.Values{"task": {string(s.Task)}}
	if s.Producer != "" {
		q["producer"], q["seq"] = []string{s.Producer}, []string{strconv.FormatUint(s.Seq, 10)}
	}
	return q.Encode()
}

// ParseSend reads and checks the query of a send.
func ParseSend(r *http.Request) (Send, error) {
	q := r.URL.Query()
	s := Send{Task: meta.TaskName(q.Get("task")), Producer: q.Get("producer")}
	if len(s.Producer) > MaxProducerBytes {
		return s, rpc.Errorf(rpc.Invalid, "the producer id is longer than %d bytes", MaxProducerBytes)
	}
	if s.Producer == "" && q.Has("seq") {
		return s, rpc.Errorf(rpc.Invalid, "seq needs a producer, without which a repeat would be taken again")
	} else if s.Producer == "" {
		return s, nil
	}
	seq, err := strconv.ParseUint(q.Get("seq"), 10, 63)
	if err != nil {
		return s, rpc.Errorf(rpc.Invalid, "a producer needs seq, the number of its first record, and %.40q is not one", q.Get("seq"))
	}
	s.Seq = seq
	return s, nil
}
