package connectors_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/pipeline/connectors"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func load(t *testing.T, files map[string]string) *topology.Topology {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("DIR", dir)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	p, err := connectors.NewRegistry().Load(filepath.Join(dir, "p.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return p.Topology
}

func TestAWebhookGetsWholeRecordsAndItsSecret(t *testing.T) {
	requests := make(chan string, 8)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.Header.Get("Authorization") + " " + string(body)
	}))
	defer server.Close()
	t.Setenv("HOOK", server.URL)
	topo := load(t, map[string]string{"in": `{"level": 1}` + "\n" + `{"level": 5, "text": "down"}`, "p.yaml": `
spouts: {logs: {file: {path: "${DIR}/in", format: jsonl}}}
bolts:
  bad: {from: logs, filter: level > 3}
  alert: {from: bad, webhook: {url: "${HOOK}", headers: {Authorization: {env: CREDENTIAL}}}}
`})
	t.Setenv("CREDENTIAL", "Bearer abc") // Only a running task needs it.
	spatetest.Run(t, topo)
	if n := len(requests); n != 1 {
		t.Fatalf("there were %d requests", n)
	}
	if got, want := <-requests, `Bearer abc {"level":5,"text":"down"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRedisStreamsInAndKeysAndStreamsOut(t *testing.T) {
	server := testenv.StartRedis(t)
	db := redis.NewClient(&redis.Options{Addr: server.Addr, Password: testenv.Password})
	defer db.Close()
	if err := db.XAdd(t.Context(), &redis.XAddArgs{Stream: "in", ID: "7-0", Values: []string{"user", "ann", "n", "20"}}).Err(); err != nil {
		t.Fatal(err)
	}
	t.Setenv("ADDR", server.Addr)
	t.Setenv("WHOLE_URL", server.URL)
	spatetest.Start(t, load(t, map[string]string{"password": testenv.Password + "\n", "p.yaml": `
spouts:
  entries: {redis: {url: "redis://${ADDR}", password: {file: "${DIR}/password"}, stream: in, id_field: id}}
bolts:
  doubled: {from: entries, map: {n: int(n) * 2}}
  keys: {from: doubled, redis: {url: {env: WHOLE_URL}, prefix: "n:", key: user, value: n}}
  stream: {from: doubled, redis: {url: {env: WHOLE_URL}, stream: out, fields: [id]}}
`}), "entries").Drain()
	testenv.Await(t, "the key and the entry", func() bool {
		entries := db.XRange(t.Context(), "out", "-", "+").Val()
		return db.Get(t.Context(), "n:ann").Val() == "40" && len(entries) == 1 && entries[0].Values["id"] == "7-0"
	})
}

// Both spouts put their own fields last, and emit the record's even if none is wanted.
func TestABoltThatGoesByPositionGetsTheFieldsItLists(t *testing.T) {
	for _, spout := range []string{
		`kafka: {brokers: "127.0.0.1:1", topics: t, meta: {key: id}}`, `redis: {url: "redis://127.0.0.1:1", stream: s, id_field: id}`,
	} {
		for _, fields := range [][]string{{"id", "n"}, {"n", "id"}, {"id"}} {
			program, err := load(t, map[string]string{"p.yaml": fmt.Sprintf(`
spouts: {in: {%s}}
bolts: {script: {from: in, shell: {command: "true", fields: [%s]}}}
`, spout, strings.Join(fields, ", "))}).Build()
			if err != nil {
				t.Fatal(err)
			}
			for _, e := range program.Graph.Edges {
				if got := program.Graph.Component(e.From).Streams[0].Fields; e.To == "script" && !slices.Equal(got, fields) {
					t.Errorf("%s: it gets %q, and lists %q", spout, got, fields)
				}
			}
		}
	}
}
