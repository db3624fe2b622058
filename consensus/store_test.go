package consensus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDamagedFilesAreSetAsideAndRebuiltFromTheOthers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, "a", "b", "c")
	c.propose(3)
	c.agree()
	older, err := os.ReadFile(filepath.Join(c.dir("c"), logFile))
	c.check(err)
	c.propose(3)
	c.agree()
	c.check(c.running["c"].raft.Snapshot().Error())
	c.propose(3)
	c.agree()
	old := c.running["c"].ID()
	c.stop("c")

	flip := func(at int) func([]byte) []byte {
		return func(data []byte) []byte { data[at] ^= 1; return data }
	}
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(old), []byte(with)) }
	}
	for what, damage := range map[string]struct {
		file string
		do   func([]byte) []byte // nil removes it
	}{
		"a changed command":    {logFile, replace(`{"n":8}`, `{"n":7}`)},
		"a changed id":         {logFile, replace(string(old), strings.ToUpper(string(old)))},
		"a bad first meta":     {logFile, flip(40)},
		"a bad second meta":    {logFile, flip(os.Getpagesize() + 40)},
		"an empty log":         {logFile, func([]byte) []byte { return []byte{} }},
		"a truncated log":      {logFile, func(data []byte) []byte { return data[:3*os.Getpagesize()] }},
		"lost writes":          {logFile, func([]byte) []byte { return older }},
		"a missing log":        {logFile, nil},
		"a changed snapshot":   {snapshotFile, replace("[0,1,", "[0,2,")},
		"a truncated snapshot": {snapshotFile, func(data []byte) []byte { return data[:len(data)-1] }},
	} {
		dir := t.TempDir()
		c.check(os.CopyFS(dir, os.DirFS(c.dir("c"))))
		path := filepath.Join(dir, damage.file)
		data, err := os.ReadFile(path)
		c.check(errors.Join(err, os.Remove(path)))
		if damage.do != nil {
			c.check(os.WriteFile(path, damage.do(data), 0o600))
		}
		if s, err := openStore(t.Context(), dir, "c", func(error) {}, quiet); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gave %v", what, err)
			if err == nil {
				c.check(s.Close())
			}
		}
	}

	c.check(os.Truncate(filepath.Join(c.dir("c"), logFile), 100))
	rebuilt := c.start("c").ID()
	if _, err := os.Stat(filepath.Join(c.dir("c")+asideSuffix, logFile)); err != nil || rebuilt == old {
		t.Fatalf("it came back as %s, and its old log gives %v", rebuilt, err)
	}
	c.seat(rebuilt)
	c.agree()
}

func FuzzSnapshotFile(f *testing.F) {
	sound := seal(snapshotKey, []byte(`{"Index":3,"ID":"1-3"}`+"\n"+`{"index":3,"state":[0]}`))
	f.Add(sound)
	f.Add(sound[:10])
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), snapshotFile)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if s, err := loadSnapshots(path); err == nil && !slices.Equal(data, seal(snapshotKey, data[:len(data)-4])) {
			t.Errorf("it read %q, which fails its checksum", s.state)
		}
	})
}
