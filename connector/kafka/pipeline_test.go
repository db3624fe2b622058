package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/internal/testenv"
	testkafka "github.com/spate-stream/spate/internal/testenv/kafka"
	"github.com/spate-stream/spate/pipeline/connectors"
	"github.com/spate-stream/spate/spatetest"
)

// It is here, and not with package connectors, to share the broker.
func TestAPipelineFileWithTLSAndSASL(t *testing.T) {
	t.Parallel()
	broker, dir := testkafka.Shared(t), t.TempDir()
	from, to := "file-in-"+rand.Text(), "file-out-"+rand.Text()
	broker.CreateTopic(t, from, 2, nil)
	broker.CreateTopic(t, to, 1, nil)
	client := broker.Client(t, kgo.DefaultProduceTopic(from), kgo.ConsumeTopics(to), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	err := client.ProduceSync(t.Context(), kgo.KeyStringRecord("a", `{"n":1}`), kgo.KeyStringRecord("b", `{"n":2,"z":[3]}`)).FirstErr()
	if err != nil {
		t.Fatal(err)
	}
	cluster := fmt.Sprintf(`brokers: %q, tls: {ca_file: %q}, sasl: {mechanism: scram-sha-256, user: %s, password: {file: "%s/password"}}`,
		broker.SecureAddr, broker.CAFile, testkafka.User, dir)
	source := fmt.Appendf(nil, `
spouts:
  in: {kafka: {%[1]s, topics: %[2]s, bounded: true, meta: {key: user}}}
bolts:
  large: {from: in, filter: n > 1}
  whole: {from: large, kafka: {%[1]s, topic: %[3]s, key: user}}
  cells: {from: in, kafka: {%[1]s, topic: %[3]s, key: user, format: csv, fields: [n]}}
`, cluster, from, to)
	if err := errors.Join(os.WriteFile(dir+"/password", []byte(testenv.Password), 0o600), os.WriteFile(dir+"/p.yaml", source, 0o600)); err != nil {
		t.Fatal(err)
	}
	p, err := connectors.NewRegistry().Load(dir + "/p.yaml")
	if err != nil {
		t.Fatal(err)
	}
	spatetest.Run(t, p.Topology)

	ctx, cancel := context.WithTimeout(t.Context(), spatetest.Patience)
	defer cancel()
	var got []string
	for len(got) < 3 && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, fmt.Sprintf("%s %s", r.Key, r.Value)) })
	}
	if slices.Sort(got); !slices.Equal(got, []string{"a 1", "b 2", `b {"user":"b","n":2,"z":[3]}`}) {
		t.Errorf("got %q", got)
	}
}
