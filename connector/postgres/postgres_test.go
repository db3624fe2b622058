package postgres

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func testTopology(t *testing.T, db database) {
	db.query(t, `CREATE TABLE numbers (n int CHECK (n <> 1234))`)
	var crashed atomic.Bool
	topo := topology.New("test")
	numbers := topo.Spout("numbers", topology.HTTP{}).Emits("n")
	topo.Bolt("table", Sink(Table{URL: db.Secret, Name: "numbers"})).Shuffle(numbers).Parallelism(2)
	topo.Bolt("crash", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		if in.Int("n") == 2500 && !crashed.Swap(true) {
			panic("once")
		}
		return nil
	})).Shuffle(numbers)
	k := spatetest.Start(t, topo)
	feed := func(from, to int) {
		for n := from; n < to; n++ {
			k.Feed("numbers", num(n))
		}
	}

	feed(0, 1000)
	k.Drain()
	testenv.Await(t, "the first rows", func() bool { return db.query(t, `SELECT count(*) FROM numbers`)[0] == "1000" })
	db.Kill()
	feed(1000, 2000)
	testenv.Await(t, "an error", func() bool { return strings.Contains(fmt.Sprint(k.Errors()), "connection refused") })
	feed(2000, 3000)
	testenv.Await(t, "the crash", crashed.Load)
	db.Start()
	k.End()

	db.want(t, `SELECT count(*), count(DISTINCT n) FROM numbers`, "2999 2999")
	if letters := k.DeadLetters(); len(letters) != 1 || letters[0].Tuple != `{"n":1234}` || !strings.Contains(letters[0].Error, "numbers_n_check") {
		t.Errorf("dead letters: %v", letters)
	}
	if errs := fmt.Sprint(k.Errors()); strings.Contains(errs, testenv.Password) {
		t.Errorf("the password is in %s", errs)
	}
}

func testLargestRow(t *testing.T, db database) {
	db.query(t, `CREATE TABLE large (text text)`)
	topo := topology.New("test")
	topo.Bolt("table", Sink(Table{URL: db.Secret, Name: "large"})).Shuffle(topo.Spout("in", topology.HTTP{}).Emits("text"))
	k := spatetest.Start(t, topo)
	k.Feed("in", topology.String(strings.Repeat("x\"", 4<<20)))
	k.End()
	db.want(t, `SELECT text = repeat('x"', 4 << 20) FROM large`, "t")
}

func TestMistakesAreReportedTogether(t *testing.T) {
	topo := topology.New("test")
	in := topo.Spout("in", topology.HTTP{}).Emits("name", "count")
	topo.Bolt("a", Sink(Table{Columns: []string{"nam"}, Key: []string{"count"}})).Shuffle(in)
	topo.Bolt("b", Sink(Table{Name: "b"})).Shuffle(topo.Spout("all", topology.HTTP{}).Emits(topology.Rest))
	_, err := topo.Build()
	for _, want := range []string{"no URL", "no name", `no field "nam"`, `"count" is in the key`, "columns must be listed"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
