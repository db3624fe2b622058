package webhook_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spate-stream/spate/connector/webhook"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

type request struct {
	key, body string
	at        time.Time
}

// A receiver notes each request, and lets answer reply to it.
type receiver struct {
	mu       sync.Mutex
	requests []request
	answer   func(w http.ResponseWriter, r *http.Request, body string, count int)
}

func (rc *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	rc.mu.Lock()
	rc.requests = append(rc.requests, request{r.Header.Get("Idempotency-Key"), string(body), time.Now()})
	count := len(rc.requests)
	rc.mu.Unlock()
	rc.answer(w, r, string(body), count)
}

func (rc *receiver) got() []request {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	return slices.Clone(rc.requests)
}

func constant(s string) func() (string, error) { return func() (string, error) { return s, nil } }

// start runs numbers into the receiver. The number -1 makes the topology rewind, once.
func start(t *testing.T, rc *receiver, e webhook.Endpoint) *spatetest.Kit {
	t.Parallel()
	server := httptest.NewServer(rc)
	t.Cleanup(server.Close)
	e.URL = constant(server.URL + "/hook/hunter2-path")
	e.Headers = map[string]func() (string, error){"Authorization": constant("Bearer hunter2-token")}
	var crashed atomic.Bool
	topo := topology.New("test")
	numbers := topo.Spout("numbers", topology.HTTP{}).Emits("n")
	topo.Bolt("hook", webhook.Sink(e)).Shuffle(numbers)
	topo.Bolt("crash", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		if in.Int("n") == -1 && !crashed.Swap(true) {
			panic("once")
		}
		return nil
	})).Shuffle(numbers)
	return spatetest.Start(t, topo)
}

func feed(k *spatetest.Kit, count int) {
	for n := range count {
		k.Feed("numbers", topology.Int(n))
	}
}

func TestEachAnswerHasItsOutcome(t *testing.T) {
	rc := &receiver{answer: func(w http.ResponseWriter, r *http.Request, _ string, count int) {
		switch count {
		case 2:
			http.Error(w, "no n for "+r.Header.Get("Authorization")+" at "+r.URL.Path, http.StatusUnprocessableEntity)
		case 3:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 4:
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case 5:
			<-r.Context().Done()
		case 6:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}}
	k := start(t, rc, webhook.Endpoint{Timeout: time.Second})
	feed(k, 4)
	k.End()

	var bodies []byte
	got := rc.got()
	for _, r := range got {
		bodies = append(bodies, r.body...)
	}
	if want := `{"n":0}{"n":1}` + strings.Repeat(`{"n":2}`, 5) + `{"n":3}`; string(bodies) != want {
		t.Fatalf("got %s, want %s", bodies, want)
	}
	if got[2].key != got[6].key || got[6].key == got[7].key {
		t.Errorf("got the keys %v", got)
	}
	if wait := got[3].at.Sub(got[2].at); wait < time.Second {
		t.Errorf("tried again after %s", wait)
	}
	letters := k.DeadLetters()
	if len(letters) != 1 || letters[0].Tuple != `{"n":1}` || !strings.Contains(letters[0].Error, "422 Unprocessable Entity: \"no n for") {
		t.Errorf("dead letters: %v", letters)
	}
	if shown := fmt.Sprint(k.Errors(), letters); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "401") {
		t.Errorf("got %s", shown)
	}
}

func TestAKeyStaysWithItsTupleThroughARewind(t *testing.T) {
	var recovered atomic.Bool
	rc := &receiver{answer: func(_ http.ResponseWriter, _ *http.Request, body string, _ int) {
		if body == `{"n":50}` && !recovered.Load() {
			panic(http.ErrAbortHandler)
		}
	}}
	k := start(t, rc, webhook.Endpoint{Concurrency: 8})
	feed(k, 100)
	testenv.Await(t, "the outage", func() bool { return len(k.Errors()) > 0 })
	k.Feed("numbers", topology.Int(-1))
	testenv.Await(t, "a delivery to be repeated", func() bool {
		return len(slices.DeleteFunc(rc.got(), func(r request) bool { return r.body != `{"n":49}` })) > 1
	})
	recovered.Store(true)
	k.End()

	keys, bodies, pairs := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, r := range rc.got() {
		keys[r.key], bodies[r.body], pairs[r.key+r.body] = true, true, true
	}
	if len(keys) != 101 || len(bodies) != 101 || len(pairs) != 101 {
		t.Errorf("got %d keys, %d bodies and %d pairs", len(keys), len(bodies), len(pairs))
	}
}

func TestABodyMayHave8MiB(t *testing.T) {
	rc := &receiver{answer: func(http.ResponseWriter, *http.Request, string, int) {}}
	t.Parallel()
	server := httptest.NewServer(rc)
	defer server.Close()
	topo, large := topology.New("test"), strings.Repeat("x", 8<<20)
	topo.Bolt("hook", webhook.Sink(webhook.Endpoint{URL: constant(server.URL)})).Shuffle(topo.Spout("in", topology.HTTP{}).Emits("text"))
	k := spatetest.Start(t, topo)
	k.Feed("in", topology.String(large))
	k.End()
	if got := rc.got(); len(got) != 1 || got[0].body != `{"text":"`+large+`"}` {
		t.Errorf("got %.50v", got)
	}
}

func TestMistakes(t *testing.T) {
	err := webhook.Endpoint{Concurrency: -1, Headers: map[string]func() (string, error){"a b": constant(""), "idempotency-key": constant("")}}.Validate()
	for _, want := range []string{"no URL", "concurrency is -1", `"a b"`, `"idempotency-key"`} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
