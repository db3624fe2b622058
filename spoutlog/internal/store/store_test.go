package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/internal/protocol"
	"github.com/spate-stream/spate/spoutlog/internal/record"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

var testLog = meta.LogID{Topology: "t", Task: "s/0"}

// A fixture is a Store with one log, and the groups written to its segment 1.
type fixture struct {
	*Store
	t      testing.TB
	dir    string
	output bytes.Buffer
	disk   logmeta.DiskID // at the start
	groups []record.Record
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	f.open()
	f.disk = f.Disk()
	f.must(f.write(1, record.Base(logmeta.Origin(), nil)))
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.Store, err = Open(f.dir, slog.New(slog.NewTextHandler(&f.output, nil)))
	f.must(err)
}

func (f *fixture) restart() {
	f.t.Helper()
	f.must(f.Close())
	f.open()
}

func (f *fixture) write(segment logmeta.SegmentID, records ...record.Record) error {
	_, err := f.Update(protocol.Request{Op: protocol.OpWrite, Log: testLog, Segment: segment, Disk: f.disk, Version: 10, Records: records}, protocol.Rules{}.Serve)
	return err
}

func (f *fixture) fence(segment logmeta.SegmentID) (protocol.Reply, error) {
	return f.Update(protocol.Request{Op: protocol.OpFence, Log: testLog, Segment: segment, Disk: f.disk}, protocol.Rules{}.Serve)
}

func (f *fixture) end() logmeta.Position {
	if len(f.groups) == 0 {
		return logmeta.Origin()
	}
	return f.groups[len(f.groups)-1].End()
}

// group makes the next one. With size 0 it has only a cursor.
func (f *fixture) group(size int) record.Record {
	var entries []record.Entry
	if size > 0 {
		entries = []record.Entry{{Count: 1, Data: bytes.Repeat([]byte{byte(len(f.groups))}, size)}}
	}
	g, err := record.Group(f.end(), entries, record.Cursors{"n": fmt.Append(nil, len(f.groups))})
	f.must(err)
	return g
}

func (f *fixture) append(sizes ...int) {
	f.t.Helper()
	for _, size := range sizes {
		g := f.group(size)
		f.must(f.write(1, g))
		f.groups = append(f.groups, g)
	}
}

// appendMany writes enough small and large groups for a tree with a branch.
func (f *fixture) appendMany() {
	for i := range 40 {
		f.groups = append(f.groups, f.group([]int{10, 700, 0, 900, 5000}[i%5]))
	}
	f.must(f.write(1, f.groups...))
	f.append(10, 10)
}

// readAll fails the test on wrong data, and returns any error.
func (f *fixture) readAll() error {
	f.t.Helper()
	for rest := f.groups; len(rest) > 0; {
		records, err := f.Read(protocol.Request{Log: testLog, Segment: 1, From: rest[0].Start(), To: f.end()})
		if err != nil {
			return err
		}
		for _, r := range records {
			if !bytes.Equal(r, rest[0]) {
				f.t.Fatalf("wrong data at %v", rest[0].Start())
			}
			rest = rest[1:]
		}
	}
	return nil
}

func (f *fixture) files() []string {
	files, _ := filepath.Glob(filepath.Join(f.dir, "*"+fileSuffix))
	return files
}

func (f *fixture) tidy(version uint64, limit int64, state logmeta.State) {
	f.t.Helper()
	f.must(f.Tidy(logmeta.View{
		Cluster:    logmeta.Cluster{Version: version},
		Topologies: map[meta.TopologyID]logmeta.Topology{testLog.Topology: {DiskLimit: limit, Logs: map[meta.TaskName]logmeta.State{testLog.Task: state}}},
	}))
}

func edit(path string, change func(data []byte)) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	change(data)
	return os.WriteFile(path, data, 0o600)
}

func newerMeta(data []byte) []byte {
	a, b := data[pageHeaderSize:], data[pageSize+pageHeaderSize:]
	if native.Uint64(a[48:]) > native.Uint64(b[48:]) {
		return a
	}
	return b
}

func eachBranch(data []byte, visit func(id uint64, page []byte)) {
	for id := 2; id < len(data)/pageSize; id++ {
		if page := data[id*pageSize:]; native.Uint64(page) == uint64(id) && native.Uint16(page[8:]) == branchPage {
			visit(uint64(id), page)
		}
	}
}

var damages = map[string]func(path string) error{
	"missing":        os.Remove,
	"zero length":    func(path string) error { return os.Truncate(path, 0) },
	"truncated":      func(path string) error { return os.Truncate(path, 5*pageSize) },
	"newer meta":     func(path string) error { return edit(path, func(data []byte) { newerMeta(data)[20] ^= 1 }) },
	"both metas":     func(path string) error { return edit(path, func(data []byte) { clear(data[:2*pageSize]) }) },
	"all data pages": func(path string) error { return edit(path, func(data []byte) { clear(data[2*pageSize:]) }) },
	"a value": func(path string) error {
		return edit(path, func(data []byte) { data[bytes.Index(data, bytes.Repeat([]byte{4}, 5000))+99] ^= 8 })
	},
	"a cycle of pages": func(path string) error {
		return edit(path, func(data []byte) {
			eachBranch(data, func(id uint64, page []byte) {
				for i := range int(native.Uint16(page[10:])) {
					native.PutUint64(page[pageHeaderSize+i*elementSize+8:], id)
				}
			})
		})
	},
}

func TestDamageChangesTheDiskID(t *testing.T) {
	for name, damage := range damages {
		for _, when := range []string{"while stopped", "while running", "in an older file"} {
			t.Run(name+" "+when, func(t *testing.T) {
				f := newFixture(t)
				f.appendMany()
				path := f.files()[0]
				if when == "in an older file" {
					f.restart()
					f.append(10)
				}
				f.must(f.write(2, record.Base(f.end(), nil)))
				f.must(damage(path))
				if when != "while running" {
					f.restart()
				}
				if err := f.readAll(); protocol.ReasonOf(err) != protocol.Unknown {
					t.Fatalf("reading gave %v", err)
				}
				if got := f.output.String(); !strings.Contains(got, "is damaged") || !strings.Contains(got, filepath.Base(path)) {
					t.Errorf("it logged %q", got)
				}
				if _, err := os.Stat(filepath.Join(f.asideDir(), filepath.Base(path))); err != nil && name != "missing" {
					t.Errorf("the file was not kept: %v", err)
				}

				renewed := f.Disk()
				f.restart()
				if renewed == f.disk || f.Disk() != renewed {
					t.Errorf("the disk id went from %s to %s to %s; it must change just once", f.disk, renewed, f.Disk())
				}
				if _, err := f.fence(1); protocol.ReasonOf(err) != protocol.Unknown {
					t.Errorf("the lost copy answered a fence with %v", err)
				}
				if reply, err := f.fence(2); err != nil || reply.Tail != f.end() {
					t.Errorf("the sound copy answered a fence with %v, %v", reply.Tail, err)
				}
				if err := f.write(2, f.group(10)); protocol.ReasonOf(err) != protocol.Unknown {
					t.Errorf("a write for the old id gave %v", err)
				}
			})
		}
	}
}

func TestAnAppendNoticesDamage(t *testing.T) {
	for name, damage := range damages {
		if name == "a value" {
			continue // Only a read or a scrub looks at those.
		}
		f := newFixture(t)
		f.appendMany()
		f.must(damage(f.files()[0]))
		if err := f.write(1, f.group(10)); protocol.ReasonOf(err) != protocol.Unknown {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAFaultInBboltIsAnError(t *testing.T) {
	f := newFixture(t)
	f.appendMany()
	file := f.shelves[testLog].copies[1].last()
	err := file.view(allPages, func(records *bbolt.Bucket, _ logmeta.Position) error {
		f.must(os.Truncate(file.path, 0))
		records.Cursor().First()
		return nil
	})
	if !isDamage(err) {
		t.Fatalf("got %v", err)
	}
}

func TestADamagedIndexSetsEverythingAside(t *testing.T) {
	for name, damage := range map[string]func(string) error{
		"missing": os.Remove,
		"empty":   damages["zero length"],
		"flipped": func(path string) error { return edit(path, func(data []byte) { data[len(data)/2] ^= 1 }) },
	} {
		f := newFixture(t)
		f.append(10)
		f.must(damage(filepath.Join(f.dir, indexName)))
		f.restart()
		aside, _ := filepath.Glob(filepath.Join(f.asideDir(), "*"+fileSuffix))
		if f.Disk() == f.disk || len(f.files()) > 0 || len(aside) != 1 {
			t.Errorf("%s: the id went from %s to %s, with %v in use and %v aside", name, f.disk, f.Disk(), f.files(), aside)
		}
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	dir, body := t.TempDir(), []byte(`{"format": 2}`)
	if err := os.WriteFile(filepath.Join(dir, indexName), append(checksumLine(body), body...), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Fatalf("got %v", err)
	}
}

func TestAStaleViewDeletesNothing(t *testing.T) {
	f := newFixture(t)
	f.append(10)
	f.restart()
	f.must(f.Tidy(logmeta.View{Cluster: logmeta.Cluster{Version: 9}}))
	f.tidy(9, 0, logmeta.State{Epoch: 1})
	f.must(f.readAll())
	f.tidy(11, 0, logmeta.State{Epoch: 1, Last: 1})
	if len(f.files()) > 0 || f.used(testLog.Topology) != 0 {
		t.Errorf("a dropped segment left %v, and %d bytes counted", f.files(), f.used(testLog.Topology))
	}
}

func TestCursorsOfAnUnacceptedAppendAreNotFoldedIn(t *testing.T) {
	f := newFixture(t)
	f.append(2 << 20)
	accepted := f.end()
	f.append(0)
	f.tidy(10, 0, logmeta.State{Trimmed: accepted.Offset})
	base, err := f.Cursors(protocol.Request{Log: testLog, Segment: 1, To: accepted})
	f.must(err)
	if want := record.Base(accepted, record.Cursors{"n": []byte("0")}); !bytes.Equal(base, want) {
		t.Errorf("got %q, want %q", base, want)
	}
}

func TestAFullDiskIsFreedByACheckpoint(t *testing.T) {
	f := newFixture(t)
	f.append(2 << 20)
	req := protocol.Request{Op: protocol.OpWrite, Log: testLog, Segment: 1, Disk: f.disk, Accepted: f.end(), Want: math.MaxInt}
	if _, err := f.Update(req, protocol.Rules{}.Serve); protocol.ReasonOf(err) != protocol.Full {
		t.Fatalf("got %v", err)
	}
	f.tidy(10, 0, logmeta.State{Trimmed: f.end().Offset})
	if used := f.used(testLog.Topology); used > 64<<10 || len(f.files()) != 1 {
		t.Errorf("%d bytes are left, in %v", used, f.files())
	}
}

func TestTheLimitOutlivesARestart(t *testing.T) {
	f := newFixture(t)
	f.tidy(10, 1<<20, logmeta.State{})
	f.append(1 << 20)
	f.restart()
	if err := f.write(1, f.group(10)); protocol.ReasonOf(err) != protocol.AtLimit {
		t.Fatalf("got %v", err)
	}
}

func TestLargeGroupsAreWrittenOnce(t *testing.T) {
	f := newFixture(t)
	f.append(256<<10, 256<<10, 256<<10, 256<<10, 256<<10, 256<<10, 256<<10, 256<<10)
	if used, payload := f.used(testLog.Topology), int64(record.Bytes(f.groups)); used > payload*11/10 {
		t.Errorf("%d bytes took %d on disk", payload, used)
	}
}

// damageFile checks that a file with some bytes changed yields either every
// record as it was written, or damage.
func damageFile(t testing.TB) func(t testing.TB, changes map[int]byte) (found bool) {
	f := newFixture(t)
	f.appendMany()
	path := f.files()[0]
	f.must(f.Close())
	sound, err := os.ReadFile(path)
	f.must(err)
	want := append([]record.Record{record.Base(logmeta.Origin(), nil)}, f.groups...)
	return func(t testing.TB, changes map[int]byte) bool {
		data := bytes.Clone(sound)
		for at, mask := range changes {
			data[at%len(data)] ^= mask
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		n := 0
		err := (&file{path: path, start: logmeta.Origin()}).scan(logmeta.Position{}, f.end(), func(r record.Record) bool {
			if !bytes.Equal(r, want[n]) {
				t.Errorf("with %v, record %d is wrong", changes, n)
			}
			n++
			return true
		})
		if err == nil && n != len(want) || err != nil && !isDamage(err) {
			t.Fatalf("with %v, it read %d records of %d and gave %v", changes, n, len(want), err)
		}
		return err != nil
	}
}

func TestBitFlipsNeverGiveWrongData(t *testing.T) {
	try, r, found := damageFile(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 { // The start of a page is where bbolt keeps its structure.
		if try(t, map[int]byte{r.IntN(64)*pageSize + r.IntN(16<<r.IntN(5)): 1 << r.IntN(8)}) {
			found++
		}
	}
	if try(t, nil) || found == 0 {
		t.Errorf("the sound file was refused, or no flip was noticed (%d)", found)
	}
}

func FuzzFile(f *testing.F) {
	try := damageFile(f)
	f.Add(uint8(4), uint16(8), byte(3), uint16(24), byte(1))
	f.Fuzz(func(t *testing.T, page uint8, a uint16, maskA byte, b uint16, maskB byte) {
		try(t, map[int]byte{int(page)*pageSize + int(a): maskA, int(page)*pageSize + int(b): maskB})
	})
}

func FuzzIndex(f *testing.F) {
	files := []fileEntry{{Name: "a.db", Start: logmeta.Origin()}}
	seed, _ := json.Marshal(indexFile{Format: indexFormat, Disk: "d", Logs: []logEntry{{ID: testLog, Copies: []copyEntry{{Segment: 1, Files: files}}}}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, body []byte) {
		file, err := decodeIndex(append(checksumLine(body), body...))
		if err != nil {
			return
		}
		for _, l := range file.Logs {
			for _, c := range l.Copies {
				if len(c.Files) == 0 || filepath.Dir(filepath.Join("dir", c.Files[0].Name)) != "dir" {
					t.Errorf("it took %+v", c)
				}
			}
		}
	})
}
