package schedule

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var layouts = []Options{
	{Masters: []string{"a", "b", "c"}, Workers: []string{"a", "b", "c"}, Episodes: 5},
	{Masters: []string{"a", "b", "c"}, Workers: []string{"x", "y", "z"}, Episodes: 5, Exact: true, Actions: []string{"rescale", "upgrade", "drain"}, Certain: 2},
}

func TestSeedsRepeat(t *testing.T) {
	for _, o := range layouts {
		if a, b := Draw(7, o), Draw(7, o); !reflect.DeepEqual(a, b) || reflect.DeepEqual(a, Draw(8, o)) {
			t.Errorf("the schedule does not follow its seed: %v", a)
		}
	}
}

func TestSchedulesKeepWithinThePromises(t *testing.T) {
	disks := func(faults []Fault) (n int) {
		for _, f := range faults {
			if f.Kind.LosesDisk() {
				n += len(f.Nodes)
			}
		}
		return n
	}
	for seed := range uint64(1000) {
		o := layouts[seed%2]
		s := Draw(seed, o)
		var actions []string
		for _, e := range append(s.Episodes, Episode{Faults: s.Lasting}) {
			if disks(e.Faults) > 1 {
				t.Errorf("seed %d loses two disks at once: %v", seed, e)
			}
			for _, f := range e.Faults {
				actions = append(actions, f.Action)
			}
		}
		for _, action := range o.Actions[:o.Certain] {
			if !slices.Contains(actions, action) {
				t.Errorf("seed %d never does %s", seed, action)
			}
		}
		for _, role := range [][]string{append(o.Masters[:3:3], Leader), o.Workers} {
			struck := slices.DeleteFunc(slices.Clone(s.Lasting), func(f Fault) bool { return !slices.Contains(role, f.Nodes[0]) })
			if len(struck) > 1 || len(struck) == 1 && len(struck[0].Nodes) > 1 && struck[0].Kind != Bridge {
				t.Errorf("seed %d leaves no majority well: %v", seed, s.Lasting)
			}
		}
	}
}

func TestHundredSeedsDrawEveryKind(t *testing.T) {
	drawn := map[Kind]bool{}
	for seed := range uint64(100) {
		for _, e := range Draw(seed, layouts[seed%2]).Episodes {
			for _, f := range e.Faults {
				drawn[f.Kind] = true
			}
		}
	}
	for _, kind := range append(slices.Concat(families...), Act) {
		if !drawn[kind] {
			t.Errorf("%s was never drawn", kind)
		}
	}
}

// A point that is renamed or added must not go untried.
func TestPointsMatchTheSource(t *testing.T) {
	call, marked := regexp.MustCompile(`fault\.Point\((?:\w+ \+ )?"([^"]+)"\)`), map[string]bool{}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range call.FindAllSubmatch(source, -1) {
			marked[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	drawn := slices.Clone(openingPoints)
	for _, s := range slices.Concat(sites, exactSites) {
		drawn = append(drawn, s.point)
	}
	for _, point := range drawn {
		// The code may put a variable before the dot.
		if !marked[point] && !marked[filepath.Ext(point)] {
			t.Errorf("no code has the point %s", point)
		}
	}
	for point := range marked {
		if point[0] != '.' && !slices.Contains(drawn, point) {
			t.Errorf("no schedule crashes at %s; add it in jepsen/schedule/draw.go", point)
		}
	}
}
