package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/spate-stream/spate/connector/internal/lanes"
	"github.com/spate-stream/spate/state"
)

// A batch is one transaction, which also raises its lane's number in spate_lanes.
// Whoever comes with the batch again, after a crash or as an owner that has been
// replaced, finds the number and writes nothing. The rows that were refused are in
// spate_refusals, so that they become dead letters even then. A new lane
// deletes its part's oldest, past lanes.Kept.
const bookkeeping = `
CREATE TABLE IF NOT EXISTS %s (lane text PRIMARY KEY, batch bigint NOT NULL, written timestamptz NOT NULL, part text NOT NULL);
CREATE TABLE IF NOT EXISTS %s (lane text, batch bigint, reasons jsonb NOT NULL, PRIMARY KEY (lane, batch))`

const (
	// lockClass is the first key of the advisory locks: "Spat". The second is a
	// lane's hash, or 0 for making the tables.
	lockClass = 0x53706174
	// takeOverAfter is how long a lane's lock may be another's before that session is ended.
	takeOverAfter = 2 * time.Second
	// keptRefusals is for how many of a lane's batches the refused rows are remembered.
	keptRefusals = 100_000
	// A server that takes longer than these is taken to be gone.
	connectTimeout, statementTimeout = 10 * time.Second, 2 * time.Minute
)

// A writer is one task's connection.
type writer struct {
	Table
	lanesOf string
	// conn is nil until it is needed, and after an error.
	conn *pgx.Conn
	// These are quoted, with their schema.
	table, lanes, refusals string
}

// refusals maps the rows of a batch that were refused to the reasons.
type refusals map[int]string

func (w *writer) publish(ctx context.Context, b *state.Batch) error {
	refused, err := w.write(ctx, b)
	if err != nil {
		_ = w.close() // This rolls back.
		return fmt.Errorf("write to the table %s: %w", w.Name, err)
	}
	for i := range b.Rows {
		if reason, ok := refused[i]; ok {
			b.Reject(i, errors.New(reason))
		}
	}
	return nil
}

func (w *writer) close() error {
	if w.conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.conn.Close(ctx) // It is closed even if the server is gone.
	w.conn = nil
	return nil
}

func (w *writer) exec(ctx context.Context, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	_, err := w.conn.Exec(ctx, sql, args...)
	return err
}

func (w *writer) connect(ctx context.Context) error {
	url, err := w.URL()
	if err != nil {
		return fmt.Errorf("the connection string: %w", err)
	}
	config, err := pgx.ParseConfig(url)
	if err != nil { // It would quote the string.
		return errors.New("the connection string is not valid, or names a file that cannot be read")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "spate")
	config.RuntimeParams["client_encoding"] = "UTF8"
	// Unnamed statements work through a connection pooler, and after the table is altered.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	if w.conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		if e, ok := errors.AsType[*pgconn.ConnectError](err); ok {
			err = e.Unwrap()
		}
		return fmt.Errorf("connect: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return w.findTables(ctx)
}

func (w *writer) findTables(ctx context.Context) error {
	name := pgx.Identifier{w.Name}
	if w.Schema != "" {
		name = pgx.Identifier{w.Schema, w.Name}
	}
	var schema string
	var ready bool
	err := w.conn.QueryRow(ctx, `
		SELECT nspname, (SELECT count(*) = 2 FROM pg_class WHERE relnamespace = n.oid AND relname IN ('spate_lanes', 'spate_refusals'))
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1::regclass`, name.Sanitize()).Scan(&schema, &ready)
	if err != nil {
		return err
	}
	quote := func(table string) string { return pgx.Identifier{schema, table}.Sanitize() }
	w.table, w.lanes, w.refusals = quote(w.Name), quote("spate_lanes"), quote("spate_refusals")
	if ready { // Even IF NOT EXISTS needs the right to create.
		return nil
	}
	return w.exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, 0);"+bookkeeping, lockClass, w.lanes, w.refusals))
}

func (w *writer) write(ctx context.Context, b *state.Batch) (refusals, error) {
	if w.conn == nil {
		if err := w.connect(ctx); err != nil {
			return nil, err
		}
	}
	refused := refusals{}
	fresh, err := w.begin(ctx, b, &refused)
	if err != nil {
		return nil, err
	}
	if !fresh {
		return refused, w.exec(ctx, "COMMIT")
	}
	for records := decode(b.Rows, w.Key); len(records) > 0; {
		n := alike(records)
		if err := w.insert(ctx, statement(w.table, records[0].columns, w.Key), records[:n], refused); err != nil {
			return nil, err
		}
		records = records[n:]
	}
	if len(refused) > 0 {
		reasons, _ := json.Marshal(refused)
		if err := w.exec(ctx, "INSERT INTO "+w.refusals+" VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", b.Lane, b.Seq, string(reasons)); err != nil {
			return nil, err
		}
		if err := w.exec(ctx, "DELETE FROM "+w.refusals+" WHERE lane = $1 AND batch <= $2", b.Lane, int64(b.Seq)-keptRefusals); err != nil {
			return nil, err
		}
	}
	if b.Seq == 1 {
		if err := w.prune(ctx, b); err != nil {
			return nil, err
		}
	}
	return refused, w.exec(ctx, "COMMIT")
}

func (w *writer) part(b *state.Batch) string { return w.lanesOf + strconv.Itoa(b.Part) }

// prune forgets the oldest lanes of a batch's part.
func (w *writer) prune(ctx context.Context, b *state.Batch) error {
	return w.exec(ctx, fmt.Sprintf(`
		WITH old AS (DELETE FROM %[1]s WHERE lane IN (SELECT lane FROM %[1]s WHERE part = $1 AND lane <> $2 ORDER BY written DESC OFFSET $3) RETURNING lane)
		DELETE FROM %[2]s WHERE lane IN (TABLE old)`, w.lanes, w.refusals), w.part(b), b.Lane, lanes.Kept-1)
}

// begin opens the batch's transaction, and reports whether the batch has yet to be
// written. If not, it reads what was refused.
func (w *writer) begin(ctx context.Context, b *state.Batch, refused *refusals) (fresh bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	// A deferred constraint would fail the commit, without saying for which row.
	err = w.exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE;
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`)
	if err != nil {
		return false, err
	}
	if err := w.lock(ctx, b.Lane); err != nil {
		return false, err
	}
	var reasons []byte
	err = w.conn.QueryRow(ctx, `
		WITH raised AS (
			INSERT INTO `+w.lanes+` AS l VALUES ($1, $2, now(), $3)
			ON CONFLICT (lane) DO UPDATE SET batch = excluded.batch, written = excluded.written WHERE l.batch < excluded.batch RETURNING 1)
		SELECT EXISTS (TABLE raised), (SELECT reasons::text FROM `+w.refusals+` WHERE lane = $1 AND batch = $2)`, b.Lane, b.Seq, w.part(b)).Scan(&fresh, &reasons)
	if err != nil || fresh || reasons == nil {
		return fresh, err
	}
	return false, json.Unmarshal(reasons, refused)
}

// lock takes a lane's lock. Only an owner that has been replaced, or a connection
// that has been given up, competes for it. Either may be frozen in a transaction
// that would keep its rows locked for good, so its session is ended.
func (w *writer) lock(ctx context.Context, lane string) error {
	hash := int32(crc32.ChecksumIEEE([]byte(lane))>>1 | 1)
	for deadline := time.Now().Add(takeOverAfter); ; {
		var locked bool
		if err := w.conn.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1, $2)", lockClass, hash).Scan(&locked); err != nil || locked {
			return err
		}
		if time.Now().After(deadline) {
			err := w.exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks
				WHERE locktype = 'advisory' AND granted AND classid = $1 AND objid = $2 AND objsubid = 2
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, lockClass, hash)
			if err != nil {
				return fmt.Errorf("end the session of the task's old owner: %w", err)
			}
		}
		time.Sleep(takeOverAfter / 40)
	}
}

// insert writes records, and halves them until it has found those that are refused.
func (w *writer) insert(ctx context.Context, sql string, records []record, refused refusals) error {
	if err := w.exec(ctx, "SAVEPOINT rows"); err != nil {
		return err
	}
	err := w.exec(ctx, sql, array(records))
	if err == nil {
		return w.exec(ctx, "RELEASE rows")
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !isRowsFault(refusal.Code) {
		return err
	}
	if err := w.exec(ctx, "ROLLBACK TO rows; RELEASE rows"); err != nil {
		return err
	}
	if len(records) == 1 {
		refused[records[0].index] = fmt.Sprintf("%.500s (SQLSTATE %s)", refusal.Message, refusal.Code)
		return nil
	}
	half := len(records) / 2
	if err := w.insert(ctx, sql, records[:half], refused); err != nil {
		return err
	}
	return w.insert(ctx, sql, records[half:], refused)
}

// isRowsFault reports whether an SQLSTATE blames the values: two rows for one key,
// bad data, a constraint, a view's check, a value past a limit, or a trigger's RAISE.
func isRowsFault(code string) bool {
	for _, prefix := range [...]string{"21", "22", "23", "44", "54000", "P0001"} {
		if strings.HasPrefix(code, prefix) {
			return true
		}
	}
	return false
}
