package main

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // It is the hash that PostgreSQL has for text.
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/jvm"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/bench/internal/work"
	"github.com/spate-stream/spate/internal/testenv"
)

// edgeRows measures the ways in and out.
func (a *arena) edgeRows() []contest.Row {
	events := a.events(1e6)
	ads := sync.OnceValues(func() (work.Work, error) { return work.Ads(a.dir, a.scaled(1e6)) })
	return []contest.Row{
		{Name: "send", Title: "`spate send` of 200-byte events, three copies", Unit: thousands, Spate: a.sendFile(events)},
		{Name: "kafka", Title: "Ad events from Kafka, in a pipeline file", Unit: millions, Spate: withKafka(ads, a.kafkaPipeline(ads)), Peer: withKafka(ads, a.on(jvm.Flink, as("kafka", ads)))},
		{Name: "sinks", Title: "200-byte records from a file to a file", Unit: thousands, Spate: a.toFile(events)},
		{Name: "sinks", Title: "The same, to PostgreSQL", Unit: thousands, Spate: a.toPostgres(a.events(300e3))},
	}
}

func eventText(id int) string { return fmt.Sprintf("%0175d", id*7919) }

// events is a file of about 200 bytes a line, which is its own answer.
func (a *arena) events(n int) input {
	return sync.OnceValues(func() (work.Work, error) {
		w := work.Work{Input: filepath.Join(a.dir, fmt.Sprintf("events-%d.jsonl", n)), Items: a.scaled(n)}
		text := make([]byte, 0, 201*w.Items)
		for id := range w.Items {
			text = fmt.Appendf(text, `{"text":"%s","id":%d}`+"\n", eventText(id), id)
		}
		file, err := os.Create(w.Input)
		if err != nil {
			return w, err
		}
		_, err = file.Write(text)
		// The sync keeps the writing of the input out of the first run.
		return w, errors.Join(err, file.Sync(), file.Close())
	})
}

func thousandsIn(items int, took time.Duration) contest.Sample {
	return contest.Sample{thousands: float64(items) / took.Seconds() / 1e3}
}

// sendFile times the command's whole life.
func (a *arena) sendFile(in input) *contest.Entrant {
	var sent uint64
	return a.serving("1", func(ctx context.Context, c *rig.Cluster) (contest.Sample, error) {
		w, inputErr := in()
		spate, err := a.build(ctx, "cmd/spate")
		if err := errors.Join(inputErr, err); err != nil {
			return nil, err
		}
		_, took, err := execute(exec.CommandContext(ctx, spate, "--context", c.ContextPath(), "send", "http", "events", w.Input))
		if err != nil {
			return nil, err
		}
		sent += uint64(w.Items)
		return thousandsIn(w.Items, took), processed(ctx, c, sent)
	})
}

// runPipelineText times `spate run` of a pipeline, whose variables are INPUT, OUTPUT and any others given.
func (t turn) runPipelineText(ctx context.Context, text string, check func(took time.Duration) (contest.Sample, error), env ...string) error {
	spate, err := t.build(ctx, "cmd/spate")
	path := filepath.Join(filepath.Dir(t.output), "bench.yaml")
	if err := errors.Join(err, os.WriteFile(path, []byte(text), 0o600)); err != nil {
		return err
	}
	return t.repeat(func() (contest.Sample, error) {
		cmd := exec.CommandContext(ctx, spate, "run", path)
		cmd.Env = append(append(os.Environ(), "INPUT="+t.Input, "OUTPUT="+t.output), env...)
		_, took, err := execute(cmd)
		if err != nil {
			return nil, err
		}
		return check(took)
	})
}

const copying = `
spouts:
  events: {file: {path: "${INPUT}", format: jsonl}}
bolts:
  out: {from: events, %s}
`

func (a *arena) toFile(in input) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		return t.runPipelineText(ctx, fmt.Sprintf(copying, `file: "${OUTPUT}"`), func(took time.Duration) (contest.Sample, error) {
			want, inputErr := os.ReadFile(t.Input)
			got, err := os.ReadFile(t.output)
			if err = errors.Join(inputErr, err, os.Remove(t.output)); err == nil && !bytes.Equal(got, want) {
				err = fmt.Errorf("wrong answer: the copy differs, and has %d bytes of %d", len(got), len(want))
			}
			return thousandsIn(t.Items, took), err
		})
	})
}

func (a *arena) toPostgres(in input) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		return hosting(ctx, func(h *host) error {
			url := testenv.StartPostgres(h).URL
			db, err := pgx.Connect(ctx, url)
			if err != nil {
				return err
			}
			defer db.Close(ctx)
			if _, err := db.Exec(ctx, "CREATE TABLE events (id bigint, text text)"); err != nil {
				return err
			}
			want := md5.New() //nolint:gosec // See the import.
			for id := range t.Items {
				fmt.Fprint(want, id, eventText(id))
			}
			sink := `postgres: {url: {env: DATABASE}, table: events, fields: [id, text]}`
			return t.runPipelineText(ctx, fmt.Sprintf(copying, sink), func(took time.Duration) (contest.Sample, error) {
				var got string
				if err := db.QueryRow(ctx, "SELECT md5(string_agg(id || text, '' ORDER BY id)) FROM events").Scan(&got); err != nil {
					return nil, err
				}
				if got != fmt.Sprintf("%x", want.Sum(nil)) {
					return nil, errors.New("wrong answer: the table differs from the input")
				}
				_, err := db.Exec(ctx, "TRUNCATE events")
				return thousandsIn(t.Items, took), err
			}, "DATABASE="+url)
		})
	})
}
