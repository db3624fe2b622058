package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

// A database is a server that tests share, one after another.
type database struct{ *testenv.Server }

// query runs statements, and returns the rows of the last as text.
func (db database) query(t *testing.T, sql string) (rows []string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), db.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, columns := range results[len(results)-1].Rows {
		rows = append(rows, strings.Trim(fmt.Sprintf("%s", columns), "[]"))
	}
	return rows
}

func (db database) want(t *testing.T, sql string, want ...string) {
	t.Helper()
	if got := db.query(t, sql); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

func (db database) writer(t *testing.T, table Table) *writer {
	table.URL = db.Secret
	w := &writer{Table: table}
	t.Cleanup(func() { _ = w.close() })
	return w
}

// batchOf makes a batch in the test's lane, with a row for each len(columns) values.
func batchOf(t *testing.T, seq uint64, columns []string, values ...topology.Value) *state.Batch {
	b := &state.Batch{Lane: t.Name(), Seq: seq}
	for tuple := range slices.Chunk(values, len(columns)) {
		var encoded []byte
		for i, v := range tuple {
			encoded = row.Append(encoded, columns[i], v)
		}
		b.Rows = append(b.Rows, encoded)
	}
	return b
}

func mustWrite(t *testing.T, w *writer, b *state.Batch, wantRefused ...int) {
	t.Helper()
	refused, err := w.write(t.Context(), b)
	if err != nil || !slices.Equal(slices.Sorted(maps.Keys(refused)), wantRefused) {
		t.Fatalf("got the error %v and the refusals %v, want the rows %v refused", err, refused, wantRefused)
	}
}

var (
	str, num, null = topology.String, topology.Int[int], topology.Null()
	kv             = []string{"k", "v"}
)

func TestWriter(t *testing.T) {
	t.Parallel()
	db := database{testenv.StartPostgres(t)}

	t.Run("values and names stay as they are", func(t *testing.T) {
		db.query(t, `CREATE SCHEMA "A.b"; CREATE TABLE "A.b"."x""; DROP %s" (
			id serial, "Text"" %d" text, big numeric, f float8, ok bool, at timestamptz, raw bytea, list int[], doc jsonb, absent text DEFAULT 'default')`)
		w := db.writer(t, Table{Schema: "A.b", Name: `x"; DROP %s`})
		mustWrite(t, w, batchOf(t, 1, []string{`Text" %d`, "big", "f", "ok", "at", "raw", "list", "doc"},
			str(`'); --\é`), topology.Int(uint64(1<<64-1)), topology.Float(0.1), topology.Bool(true), topology.Time(time.Unix(1, 2000)),
			topology.Bytes([]byte{0, 255}), topology.List(num(1), num(2)), topology.Map(map[string]topology.Value{"a": null})))
		db.want(t, `SET TIME ZONE 'UTC'; TABLE "A.b"."x""; DROP %s"`,
			`1 '); --\é 18446744073709551615 0.1 t 1970-01-01 00:00:01.000002+00 \x00ff {1,2} {"a": null} default`)
	})

	t.Run("a table may be named like a type, and rows may differ in their columns", func(t *testing.T) {
		db.query(t, `CREATE TABLE line (k text, v int DEFAULT 7)`)
		b := batchOf(t, 1, kv, str("a"), num(1))
		b.Rows = append(b.Rows, batchOf(t, 1, kv[:1], str("b")).Rows...)
		mustWrite(t, db.writer(t, Table{Name: "line"}), b)
		db.want(t, `TABLE line`, "a 1", "b 7")
	})

	t.Run("a part's oldest lanes are forgotten", func(t *testing.T) {
		db.query(t, `CREATE SCHEMA old; CREATE TABLE old.t (k text, v int)`)
		w := db.writer(t, Table{Schema: "old", Name: "t"})
		b := batchOf(t, 1, kv, str("a"), str("no number"))
		b.Lane = "first"
		mustWrite(t, w, b, 0)
		db.query(t, `INSERT INTO old.spate_lanes SELECT n, 1, now(), '0' FROM generate_series(2, 1000) n;
			INSERT INTO old.spate_lanes VALUES ('other', 1, '2000-01-01', '1')`)
		mustWrite(t, w, batchOf(t, 1, kv, str("b"), num(1)))
		db.want(t, `SELECT part, count(*), bool_or(lane = 'first') FROM old.spate_lanes GROUP BY part ORDER BY part`, "0 1000 f", "1 1 f")
		db.want(t, `TABLE old.spate_refusals`)
	})

	t.Run("the last good row of a key wins", func(t *testing.T) {
		db.query(t, `CREATE TABLE totals (k int UNIQUE, v int CHECK (v > 0))`)
		w := db.writer(t, Table{Name: "totals", Key: kv[:1]})
		mustWrite(t, w, batchOf(t, 1, kv, num(1), num(1), num(2), num(1), num(1), num(2), null, num(8), null, num(9)))
		mustWrite(t, w, batchOf(t, 2, kv, num(2), num(3), str("2"), num(4), num(3), num(5), num(3), num(-1)), 3)
		db.want(t, `TABLE totals ORDER BY k, v`, "1 2", "2 4", "3 5", " 8", " 9")
	})

	t.Run("a repeated batch writes nothing and refuses the same rows", func(t *testing.T) {
		db.query(t, `CREATE TABLE once (k text NOT NULL, v int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
		first := batchOf(t, 1, kv, str("a"), num(1), null, num(2), str("b"), str("x"), str("c"), num(1), str("\x00"), num(3), str("d"), num(4))
		second := batchOf(t, 2, kv, str("e"), null)
		for range 2 {
			w := db.writer(t, Table{Name: "once"})
			mustWrite(t, w, first, 1, 2, 3, 4)
			mustWrite(t, w, second)
		}
		db.want(t, `SELECT k FROM once ORDER BY k`, "a", "d", "e")
	})

	t.Run("a frozen owner neither blocks the new one nor writes", func(t *testing.T) {
		db.query(t, `CREATE TABLE frozen (k text PRIMARY KEY, v int)`)
		table := Table{Name: "frozen", Key: kv[:1]}
		old, b := db.writer(t, table), batchOf(t, 2, kv, str("a"), num(2))
		mustWrite(t, old, batchOf(t, 1, kv, str("a"), num(1)))
		if _, err := old.begin(t.Context(), b, new(refusals)); err != nil {
			t.Fatal(err)
		}
		if err := old.insert(t.Context(), statement(old.table, kv, old.Key), decode(b.Rows, old.Key), nil); err != nil {
			t.Fatal(err)
		}

		heir, later := db.writer(t, table), batchOf(t, 1, kv, str("a"), num(3))
		later.Lane = "the heir's"
		mustWrite(t, heir, b)
		mustWrite(t, heir, later)

		if err := old.exec(t.Context(), "COMMIT"); err == nil {
			t.Error("the old owner committed")
		}
		_ = old.close()
		mustWrite(t, old, b)
		db.want(t, `TABLE frozen`, "a 3")
	})

	t.Run("a mistake in the table refuses no row", func(t *testing.T) {
		w, b := db.writer(t, Table{Name: "later", Key: kv[:1]}), batchOf(t, 1, kv, str("a"), num(1))
		for _, step := range [][2]string{
			{`relation "later" does not exist`, `CREATE TABLE later (k text)`},
			{`column "v"`, `ALTER TABLE later ADD v int`},
			{`no unique or exclusion constraint`, `ALTER TABLE later ADD UNIQUE (k)`},
		} {
			if err := w.publish(t.Context(), b); err == nil || !strings.Contains(err.Error(), step[0]) {
				t.Fatalf("got %v, want %q", err, step[0])
			}
			db.query(t, step[1])
		}
		mustWrite(t, w, b)
		db.want(t, `TABLE later`, "a 1")
	})

	t.Run("errors keep the secret", func(t *testing.T) {
		for _, url := range []string{
			"postgres://spate:hunter2@" + db.Addr + "/postgres", "postgres://spate:hunter2/x@" + db.Addr, "password='hunter2", "host=127.0.0.1 port=hunter2",
		} {
			w := &writer{Table: Table{Name: "x", URL: func() (string, error) { return url, nil }}}
			if err := w.publish(t.Context(), &state.Batch{}); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v", url, err)
			}
		}
	})

	t.Run("a row may have 8 MiB", func(t *testing.T) { testLargestRow(t, db) })
	t.Run("a topology is exact through a rewind and an outage", func(t *testing.T) { testTopology(t, db) })
}
