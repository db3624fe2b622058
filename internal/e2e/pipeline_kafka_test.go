package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/internal/testenv/kafka"
)

// The table has no key, so a result that is written twice shows.
const revenue = `
spouts:
  orders:
    parallelism: 2
    kafka: {brokers: "${BROKER}", topics: orders, group: revenue}
    event_time: {field: time, unit: s, out_of_order: 10s, idle_after: 1h}
bolts:
  minutes:
    from: orders
    parallelism: 3
    aggregate: {by: shop, window: {tumbling: 1m}, compute: {cents: sum(cents * quantity)}}
  table:
    from: minutes
    postgres: {url: "${DATABASE}", password: {file: password}, table: revenue, fields: [window_start, shop, cents]}
`

func TestKafkaToPostgresIsExactThroughKillsAndARestart(t *testing.T) {
	const (
		partitions = 4
		shops      = 5
		step       = 6000 // orders, one a second
	)
	c := up(t, trio)
	database, broker := testenv.StartPostgres(t), kafka.Start(t)
	broker.CreateTopic(t, "orders", partitions, nil)
	producer := broker.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	query := func(sql string) (rows pgx.Rows, done func()) {
		conn := must(pgx.Connect(t.Context(), database.URL))
		return must(conn.Query(t.Context(), sql)), func() { conn.Close(t.Context()) }
	}
	rows, done := query("CREATE TABLE revenue (window_start timestamptz, shop text, cents bigint)")
	rows.Close()
	done()
	table := func() map[string]int64 {
		rows, done := query("SELECT extract(epoch FROM window_start)::bigint || ' ' || shop, cents FROM revenue")
		defer done()
		sums, key, cents := map[string]int64{}, "", int64(0)
		must(pgx.ForEachRow(rows, []any{&key, &cents}, func() error { sums[key] += cents; return nil }))
		return sums
	}

	want, next := map[string]int64{}, 0
	produce := func(orders int) {
		var records []*kgo.Record
		for ; len(records) < orders; next++ {
			order := fmt.Appendf(nil, `{"time": %d, "shop": "s%d", "cents": %[1]d, "quantity": 3}`, next, next%shops)
			records = append(records, &kgo.Record{Topic: "orders", Partition: int32(next % partitions), Value: order})
			if next < 4*step {
				want[fmt.Sprintf("%d s%d", next-next%60, next%shops)] += 3 * int64(next)
			}
		}
		c.check(producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	awaitRows := func(steps int) {
		c.await("rows", func() bool { return len(table()) >= (steps*step/60-1)*shops })
	}

	address := must(url.Parse(database.URL))
	password, _ := address.User.Password()
	address.User = url.User(address.User.Username())
	f := newFolder(t, map[string]string{"revenue.yaml": revenue, "password": password + "\n"}, "BROKER="+broker.Addr, "DATABASE="+address.String())
	f.run(c.command("submit", "revenue.yaml"))

	produce(step)
	awaitRows(1)
	first := c.nodeOf("revenue", "table/0")
	produce(step)
	c.check(c.Kill(first))
	awaitRows(2)
	c.check(c.Start(t.Context(), first))
	c.check(c.AwaitReady(t.Context()))

	database.Kill()
	produce(step)
	c.awaitAccepted("revenue", 3*step)
	c.check(c.Kill(c.nodeOf("revenue", "orders/0")))
	database.Start()
	produce(step + 30) // The last orders close every window before theirs.
	c.await("every row", func() bool { return len(table()) >= len(want) })
	c.spate("wait", "revenue", "--timeout", patience.String())
	expectValues(t, "the table", table(), want)

	c.check(filepath.WalkDir(c.Dir(), func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(password)) { // Files come and go.
			t.Errorf("%s holds the password", path)
		}
		return nil
	}))
}
