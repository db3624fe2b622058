package worker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
	"github.com/spate-stream/spate/topology"
)

func httpCluster(t *testing.T, sink topology.Bolt) *cluster {
	topo := topology.New("test")
	topo.Bolt("sink", sink).Shuffle(topology.From("in"))
	topo.Spout("in", topology.HTTP{}).Emits("n", "text")
	c := startCluster(t, topo, 1, nil)
	c.awaitReady()
	return c
}

func (c *cluster) awaitReady() {
	await(c.t, "the spout is ready", func() bool { return c.members[0].Report().Tasks[1].Spout.Ready })
}

func (c *cluster) send(producer string, seq uint64, body string) (workerapi.Receipt, error) {
	return c.members[0].Send(c.t.Context(), workerapi.Send{Task: "in/0", Producer: producer, Seq: seq}, body)
}

func TestAProducersRetriesAreHarmlessAcrossARestart(t *testing.T) {
	var sunk tally
	c := httpCluster(t, sunk.sink())
	send := func(from, to int, want workerapi.Receipt) {
		t.Helper()
		var body []byte
		for n := from; n < to; n++ {
			body = fmt.Appendf(body, "{\"n\": %d}\n", n)
		}
		if got, err := c.send("p", uint64(from), string(body)); err != nil || got != want {
			t.Fatalf("records %d to %d: got %+v, %v; want %+v", from, to, got, err, want)
		}
	}
	send(0, 3, workerapi.Receipt{Accepted: 3, Next: 3})
	send(0, 2, workerapi.Receipt{Duplicates: 2, Next: 3})
	c.await("they are committed", func() bool { return c.progress["in/0"].Offset == 3 })
	c.restart(0)
	c.awaitReady()
	send(0, 0, workerapi.Receipt{Next: 3})
	send(1, 5, workerapi.Receipt{Accepted: 2, Duplicates: 2, Next: 5})
	if _, err := c.send("p", 6, `{"n": 6}`); rpc.CodeOf(err) != rpc.Conflict {
		t.Errorf("a gap gave %v", err)
	}
	await(t, "all is sunk", func() bool { return slices.Equal(sunk.distinct(), upTo(5)) })
	if sunk.count() != 5 {
		t.Errorf("%d tuples were sunk", sunk.count())
	}
}

func TestABodyIsTakenWholeOrNotAtAll(t *testing.T) {
	c := httpCluster(t, topology.Func(func(*topology.Tuple, *topology.Emitter) error { return nil }))
	accepted := 0
	for body, want := range map[string]string{
		"\ufeff{\"n\":1}\r\n\r\n{\"other\":[{}]}":              "2",
		"[{\"n\":1},\n {\"n\":2}]\n":                           "2",
		"{\n \"text\": \"" + strings.Repeat("x", 8<<20) + `"}`: "1",
		"{\"text\": \"" + strings.Repeat("x", 9<<20) + `"}`:    "the record is larger than 8 MiB",
		"{\"n\":1}\n{\"n\":}\n{\"n\":3}":                       "line 2: ",
		"{\"n\":1}\n{\"n\":2\n":                                "line 2: unexpected EOF",
		"{\"n\":1}\n\n7\n{}":                                   "line 3: a record must be a JSON object",
		"[{\"n\":1}]\n{}":                                      "must be all that the request holds",
		`{"text": "` + "\xff" + `"}`:                           "invalid UTF-8",
		`{"n":` + strings.Repeat("[", 200):                     "nest more than 100",
	} {
		receipt, err := c.send("", 0, body)
		accepted += receipt.Accepted
		if err != nil && (rpc.Temporary(err) || !strings.Contains(err.Error(), want)) || err == nil && fmt.Sprint(receipt.Accepted) != want {
			t.Errorf("%.40q: got %+v, %v; want %s", body, receipt, err, want)
		}
	}
	if got := c.members[0].Report().Tasks[1].Spout.Accepted; got != 5 || accepted != 5 {
		t.Errorf("the log has %d records, and the receipts %d", got, accepted)
	}
}

func TestOverloadAndDeactivationRefuseASend(t *testing.T) {
	t.Parallel()
	c := httpCluster(t, make(gate).before(nil))
	body := strings.Repeat(`{"text": "`+strings.Repeat("x", 1000)+`"}`, 100)
	refusal := make(chan error, 1000)
	for range cap(refusal) {
		go func() {
			_, err := c.send("", 0, body)
			refusal <- err
		}()
	}
	err := <-refusal
	for err == nil || rpc.CodeOf(err) == rpc.Unknown { // A send that a slow log has yet to confirm was not refused.
		err = <-refusal
	}
	if rpc.CodeOf(err) != rpc.Overloaded {
		t.Errorf("with the sink blocked: %v", err)
	}
	c.change(func() { c.plan.Active = false })
	if _, err := c.send("", 0, `{}`); rpc.CodeOf(err) != rpc.Unavailable {
		t.Errorf("while deactivated: %v", err)
	}
}
