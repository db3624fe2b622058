package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/internal/testenv/kafka"
)

// chaos runs a trial that must exit with a status, and print a match for each pattern.
func (f folder) chaos(status int, args []string, patterns ...string) {
	f.t.Helper()
	cmd := f.local(append([]string{"chaos", "--seed", "1"}, args...)...)
	cmd.Dir = f.dir
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		f.t.Fatalf("want exit status %d, and got %v:\n%s", status, cmd.ProcessState, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(strings.ReplaceAll(pattern, " ", " +")).Match(out) {
			f.t.Errorf("want %q in:\n%s", pattern, out)
		}
	}
}

func TestChaosCatchesAPlainMapAndWritesToNoSink(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binDir, "./chaos").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	f := newFolder(t, nil)
	f.chaos(1, []string{"--duration", "4s", filepath.Join(binDir, "chaos"), "--", f.dir},
		`state of managed exact 10 0 0 0`, `output of sink exact 10 0 0 0`, `input of last at least once 10 0 \d+ 0`,
		`plain.txt at least once 10 0 0 10`, `calm: <b>0 200`, `FAILED: The runs differ in the file \S+plain.txt\.`, `--seed 1\.`,
		`Only the input of last is compared`, `memory of undeclared, whose Finish then knew of only [\d,]+ of its 2,000 tuples`)
	if files := must(os.ReadDir(f.dir)); len(files) != 1 {
		t.Errorf("want only the report, and got %v", files)
	}
	if page := f.read("chaos-counts.html"); strings.Contains(page, "<b>") || !strings.Contains(page, "&lt;b&gt;0 200") || !strings.Contains(page, `class="s0 stroke"`) {
		t.Errorf("want charts, and keys as text, in:\n%s", page)
	}
}

const chaosTotals = `
name: totals
spouts:
  events: {http: {}}
bolts:
  balances: {from: events, parallelism: 3, aggregate: {by: account, compute: {total: sum(amount)}}}
  out: {from: balances, file: {path: out.jsonl}}
`

func TestChaosPassesAPipeline(t *testing.T) {
	t.Parallel()
	var events []byte
	for i := range 3000 {
		events = fmt.Appendf(events, "{\"account\": %d, \"amount\": %d}\n\n", i%7, i)
	}
	f := newFolder(t, map[string]string{"totals.yaml": chaosTotals, "events": string(events)})
	f.chaos(2, []string{"totals.yaml"}, `--input events=FILE`)
	f.chaos(2, []string{"totals.yaml", "--input", "balances=events"}, `no HTTP spout "balances"`)
	f.chaos(0, []string{"totals.yaml", "--input", "events=events", "--duration", "8s"},
		`state of balances exact 7 0 0 0`, `output of out exact 7 0 0 0`, `recovered in`, `PASSED: 3,000 records .* 2 of 2 faults`)
}

func TestChaosProvesNothingOfOneRecord(t *testing.T) {
	t.Parallel()
	f := newFolder(t, map[string]string{"totals.yaml": chaosTotals, "events": `{"account": 1, "amount": 1}`})
	f.chaos(1, []string{"totals.yaml", "--input", "events=events", "--duration", "1s"}, `INCONCLUSIVE: No fault landed`)
}

func TestChaosLeavesTheKafkaGroupAlone(t *testing.T) {
	broker := kafka.Start(t) // Before the other tests start, since a JVM needs the cores.
	t.Parallel()
	broker.CreateTopic(t, "events", 2, nil)
	producer := broker.Client(t)
	var records []*kgo.Record
	for i := range 1000 {
		records = append(records, &kgo.Record{Topic: "events", Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, `{"account": %d, "amount": %d}`, i%7, i)})
	}
	must(0, producer.ProduceSync(t.Context(), records...).FirstErr())
	spout := fmt.Sprintf("kafka: {brokers: %q, topics: events, group: production}", broker.Addr)
	f := newFolder(t, map[string]string{"totals.yaml": strings.Replace(chaosTotals, "http: {}", spout, 1)})
	f.chaos(0, []string{"totals.yaml", "--duration", "4s"}, `state of balances exact 7 0 0 0`, `PASSED: 1,000 records`)
	groups := strings.Join(must(kadm.NewClient(producer).ListGroups(t.Context())).Groups(), " ")
	if strings.Contains(groups, "production") || !strings.Contains(groups, "spate-chaos-") {
		t.Errorf("want only throwaway groups, and got %q", groups)
	}
}
