package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/trial/tap"
)

// collect reads all that the topology has left. Both runs give the same tables in the same order.
func (r *run) collect(ctx context.Context) (tables []*table, err error) {
	g := r.graph
	for _, c := range g.Components {
		key, running := keyOf(g, c.Name)
		switch {
		case tap.Recorded(g, c.Name):
			t := &table{name: "output of " + c.Name, key: key, running: running}
			if c.State != meta.Held {
				t.name, t.repeats = "input of "+c.Name, true
			}
			tables, err = append(tables, t), r.tap.Rows(c.Name, t.addJSON)
		case c.State != "":
			t := &table{name: "state of " + c.Name, key: key}
			tables = append(tables, t)
			_, err = r.api.Query(ctx, g.Name, c.Name, client.Query{}, func(row json.RawMessage) error { return t.addJSON("", row) })
		}
		if err != nil {
			return nil, fmt.Errorf("read the results of %s: %w", c.Name, err)
		}
	}
	for _, f := range g.Files {
		if tap.Diverted(g, f) {
			t := &table{name: "file " + f.Path, repeats: true}
			if err := t.addFiles(r.tap.StandIn(g, f.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			tables = append(tables, t)
		}
	}
	waited, err := r.api.Wait(ctx, g.Name, 0)
	if err != nil {
		return nil, err
	}
	// A spout that Spate does not replay itself may give a record again.
	ledger := &table{name: "ledger", repeats: !g.Exact()}
	for name, n := range map[string]uint64{"completed": waited.Ledger.Completed, "dead-lettered": waited.Ledger.DeadLettered, "late": waited.Ledger.Late} {
		ledger.add("", name, "record", int(n))
	}
	return append(tables, ledger), nil
}

// unseen returns the last bolts that have left nothing to compare but their input.
func (r *run) unseen() (bolts []string) {
	g := r.graph
	for _, c := range g.Components {
		wrote := func(f meta.File) bool {
			_, err := os.Stat(r.tap.StandIn(g, f.Path))
			return f.Component == c.Name && err == nil
		}
		if c.State == "" && tap.Recorded(g, c.Name) && !slices.ContainsFunc(g.Files, wrote) {
			bolts = append(bolts, c.Name)
		}
	}
	return bolts
}

// addFiles adds the lines of a file, or of all under a folder. A line's first field is its key.
func (t *table) addFiles(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			line = strings.TrimSuffix(line, "\n")
			key, _, tabbed := strings.Cut(line, "\t")
			if !tabbed {
				key = line[:strings.IndexAny(line+" ", " ,")]
			}
			t.add("", key, line, 1)
		}
		return err
	})
}

// keyOf returns the fields that identify a bolt's rows: those by which it, or the nearest
// bolt above it, is grouped. They are nil if there are none, and empty for state with
// no key. running means that they are the key of managed state.
func keyOf(g *meta.Graph, bolt string) (key []string, running bool) {
	for name := bolt; ; {
		i := slices.IndexFunc(g.Edges, func(e meta.Edge) bool { return e.To == name && !e.Back })
		if i < 0 {
			return key, false
		}
		e := g.Edges[i]
		if state := g.Component(name).State; state == meta.Keyed || state == meta.Keyless {
			return append([]string{}, e.Fields...), true
		}
		if key == nil && e.Grouping == grouping.Fields {
			key = e.Fields
		}
		name = e.From
	}
}
