package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/bench/internal/auction"
	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/internal/testenv/kafka"
)

// A host is a testenv.T, and so can start the servers that the tests use.
type host struct {
	ctx      context.Context
	cleanups []func()
	err      error
}

// hosting calls use, and then stops the servers that it started.
func hosting(ctx context.Context, use func(*host) error) error {
	h, done := &host{ctx: ctx}, make(chan struct{})
	go func() {
		defer close(done)
		h.err = use(h)
	}()
	<-done
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
	return h.err
}

func (h *host) Cleanup(f func())         { h.cleanups = append(h.cleanups, f) }
func (h *host) Context() context.Context { return h.ctx }
func (h *host) Fatal(args ...any)        { h.Fatalf("%s", fmt.Sprint(args...)) }
func (h *host) Helper()                  {}
func (h *host) Skip(args ...any)         { h.Fatal(args...) }

func (h *host) Fatalf(format string, args ...any) {
	h.err = fmt.Errorf(format, args...)
	runtime.Goexit()
}

// brokerFile, in the folder of the ad events, has the address of the broker that holds them.
const brokerFile = "broker"

// withKafka gives an entrant a broker whose topic "events" has a partition for each file of ad events.
func withKafka(ads input, e *contest.Entrant) *contest.Entrant {
	return &contest.Entrant{Name: e.Name, Enter: func(ctx context.Context, repeat func(contest.Run) error) error {
		w, err := ads()
		if err != nil {
			return err
		}
		return hosting(ctx, func(h *host) error {
			broker := kafka.Start(h)
			broker.CreateTopic(h, "events", auction.Tasks, nil)
			producer := broker.Client(h, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(50_000))
			for partition := range int32(auction.Tasks) {
				if err := produce(ctx, producer, partition, filepath.Join(w.Input, fmt.Sprintf("events-%d.jsonl", partition))); err != nil {
					return err
				}
			}
			if err := os.WriteFile(filepath.Join(w.Input, brokerFile), []byte(broker.Addr), 0o600); err != nil {
				return err
			}
			return e.Enter(ctx, repeat)
		})
	}}
}

func produce(ctx context.Context, producer *kgo.Client, partition int32, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines, first := bufio.NewScanner(file), kgo.AbortingFirstErrPromise(producer)
	for lines.Scan() {
		producer.Produce(ctx, &kgo.Record{Topic: "events", Partition: partition, Value: bytes.Clone(lines.Bytes())}, first.Promise())
	}
	return errors.Join(lines.Err(), first.Err())
}

// kafkaAds is examples/pipelines/ads.yaml with another spout.
const kafkaAds = `
spouts:
  events:
    parallelism: 2
    kafka: {brokers: "${BROKER}", topics: events, bounded: true}
    event_time: {field: event_time, unit: ms, out_of_order: 5s}
bolts:
  views: {from: events, filter: event_type == "view"}
  attributed: {from: views, lookup: {table: "${INPUT}/campaigns.csv", by: [ad_id], missing: drop}}
  campaigns:
    from: attributed
    parallelism: 2
    aggregate: {by: [campaign_id], window: {tumbling: 10s}, compute: {views: count()}}
  out: {from: campaigns, file: {path: "${OUTPUT}", fields: [window_end, campaign_id, views]}}
`

func (a *arena) kafkaPipeline(ads input) *contest.Entrant {
	return a.entrant("Spate", ads, func(ctx context.Context, t turn) error {
		broker, err := os.ReadFile(filepath.Join(t.Input, brokerFile))
		if err != nil {
			return err
		}
		return t.runPipelineText(ctx, kafkaAds, t.checked, "BROKER="+string(broker))
	})
}
