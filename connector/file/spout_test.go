package file

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(name, text string) string {
	check(os.WriteFile(name, []byte(text), 0o600))
	return name
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write([]byte(text)))
	check(w.Close())
	return b.String()
}

func utf16(text string, order unicode.Endianness) string {
	return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

// emitted returns the values of each record of the spout "in", with spaces between them.
func emitted(k *spatetest.Kit) (records []string) {
	for _, tuple := range k.Emitted("in") {
		var words []string
		for v := range tuple.Values() {
			words = append(words, v.String())
		}
		records = append(records, strings.Join(words, " "))
	}
	return records
}

func numbers(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprint(i))
	}
	return lines
}

func joined(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		t.Fatalf("got %d records, want %d; from %d they are %q and %q", len(got), len(want), i, got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name,n\nZoë,1\n\"a\nb\",2\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, c := range map[string]struct {
		text string
		in   Input
	}{
		"clean":       {text: clean},
		"Excel":       {text: "\ufeff" + strings.ReplaceAll(windows, ",", ";")},
		"gzip":        {text: zipped(clean[:9]) + zipped(clean[9:])},
		"UTF-16":      {text: utf16(strings.ReplaceAll(windows, ",", "\t"), unicode.LittleEndian)},
		"UTF-16 gzip": {text: zipped(utf16(clean, unicode.BigEndian))},
		"Latin":       {strings.ReplaceAll(clean, "ë", "\xeb"), Input{Encoding: charmap.Windows1252}},
		"Latin, BOM":  {"\ufeff" + clean, Input{Encoding: charmap.Windows1252}},
	} {
		c.in.Path, c.in.Format, c.in.Fields = write(filepath.Join(t.TempDir(), "a[1].csv"), c.text), format.CSV{}, []string{"n", "name"}
		var got []string
		err := c.in.Each(func(values []topology.Value) error {
			got = append(got, fmt.Sprint(values))
			return nil
		})
		if want := []string{"[1 Zoë]", "[2 a\nb]"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestUnreadableInputsSayWhy(t *testing.T) {
	dir, long := t.TempDir(), zipped(joined(numbers(0, 1000)))
	for path, want := range map[string]string{
		filepath.Join(dir, "absent"): "no such file", filepath.Join(dir, "*.log"): "no such file", dir: "is a folder", "[": "syntax error",
		write(filepath.Join(dir, "cut.gz"), long[:len(long)/2]): "cut.gz: unexpected EOF",
	} {
		if err := (Input{Path: path}).Each(func([]topology.Value) error { return nil }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestBadRecordsAreDeadLetters(t *testing.T) {
	t.Parallel()
	path := write(filepath.Join(t.TempDir(), "in.jsonl"), "{\"n\":1}\n\n{\"n\":\n"+strings.Repeat("x", MaxLine+1)+"\n{\"n\":2}")
	topo := topology.New("test")
	topo.Spout("in", Spout(Input{Path: path, Format: format.JSONL{}, Fields: []string{"n"}})).Parallelism(2)
	k := spatetest.Run(t, topo)
	sameLines(t, slices.Sorted(slices.Values(emitted(k))), []string{"1", "2"})
	var reasons []string
	for _, l := range k.DeadLetters() {
		reasons = append(reasons, strings.TrimPrefix(l.Error, path))
	}
	slices.Sort(reasons)
	sameLines(t, reasons, []string{":3: the JSON is cut short: expected a value", ":4: the record is longer than 8 MiB"})
}

// A flakyDisk fails one read in every so many, and counts the files that are open.
type flakyDisk struct {
	localDisk
	every             int64
	reads, open, most atomic.Int64
}

type flakyFile struct {
	handle
	disk *flakyDisk
}

func (d *flakyDisk) Open(name string) (handle, error) {
	f, err := d.localDisk.Open(name)
	d.most.Store(max(d.most.Load(), d.open.Add(1)))
	return flakyFile{f, d}, err
}

func (f flakyFile) Close() error {
	f.disk.open.Add(-1)
	return f.handle.Close()
}

var errFlaky = errors.New("the disk failed")

func (f flakyFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.disk.reads.Add(1)%f.disk.every == 0 {
		return 0, errFlaky
	}
	return f.handle.ReadAt(p, offset)
}

// crashing reads an input again from its cursor each time its disk fails, which
// it does a little later each time.
func crashing(in Input, crashes, mostOpen *atomic.Int64) topology.Spout {
	s := Spout(in).(spout)
	s.Logged = func(ctx context.Context, out *topology.Source) error {
		for every := int64(3); ; every += 1 + every/16 {
			d := &flakyDisk{every: every}
			err := s.in.run(ctx, d, out)
			if mostOpen.Store(max(mostOpen.Load(), d.most.Load())); d.open.Load() != 0 {
				panic("a file was left open")
			}
			if !errors.Is(err, errFlaky) {
				return err
			}
			crashes.Add(1)
		}
	}
	return s
}

func TestGlobResumesExactly(t *testing.T) {
	t.Parallel()
	dir, want := t.TempDir(), numbers(1e8, 1e8+60_000)
	part := func(i int) string { return "n\n" + joined(want[i*10_000:(i+1)*10_000]) }
	for i, text := range []string{part(0), zipped(part(1)), utf16(part(2), unicode.BigEndian), part(3), part(4), part(5), ""} {
		write(filepath.Join(dir, fmt.Sprint(i, ".csv")), text)
	}
	write(filepath.Join(dir, ".hidden.csv"), "n\n7\n")
	for _, tasks := range []int{1, 3} {
		var crashes, open atomic.Int64
		topo := topology.New("test")
		topo.Spout("in", crashing(Input{Path: filepath.Join(dir, "*.csv"), Format: format.CSV{}, Fields: []string{"n"}}, &crashes, &open)).Parallelism(tasks)
		got := emitted(spatetest.Run(t, topo))
		if tasks > 1 {
			slices.Sort(got)
		}
		if sameLines(t, got, want); crashes.Load() < 10 {
			t.Errorf("only %d crashes", crashes.Load())
		}
	}
}

func TestGlobMergesByEventTime(t *testing.T) {
	t.Parallel()
	// Three servers have a file for each of four days, named against the order of time.
	dir, start := t.TempDir(), time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	files := map[string]string{}
	var want []string
	for i := range 1200 {
		at := start.Add(time.Duration(i) * time.Minute).Format(time.RFC3339)
		files[fmt.Sprint(i%3, "-", 9-i/300, ".log")] += fmt.Sprintf("at=%s pad=%0999d\n", at, 0)
		want = append(want, at)
	}
	for name, text := range files {
		write(filepath.Join(dir, name), text)
	}
	var crashes, open atomic.Int64
	topo := topology.New("test")
	topo.Spout("in", crashing(Input{Path: filepath.Join(dir, "*"), Format: format.Logfmt{}, Fields: []string{"at"}}, &crashes, &open)).EventTime("at", 0)
	if sameLines(t, emitted(spatetest.Run(t, topo)), want); open.Load() != 3 {
		t.Errorf("%d files were open at once, want 3", open.Load())
	}
}

func TestPipe(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	check(syscall.Mkfifo(path, 0o600))
	go write(path, zipped("a\nb"))
	topo := topology.New("test")
	topo.Spout("in", Lines(path)).Parallelism(2)
	sameLines(t, emitted(spatetest.Run(t, topo)), []string{"a", "b"})
}

func FuzzCursor(f *testing.F) {
	c := cursor{tasks: 2, path: 3, marks: []mark{{format.Position{Offset: 4, Lines: 5}, 6, 7, 8, true}}, begun: place{time.Unix(9, 10), "name"}}
	if again, err := decodeCursor(c.encode()); err != nil || !reflect.DeepEqual(again, c) {
		f.Fatalf("got %v, %v, want %v", again, err, c)
	}
	for n := range c.encode() {
		f.Add(c.encode()[:n])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := decodeCursor(b); err == nil && len(c.encode()) != len(b) {
			t.Fatalf("%x became %x", b, c.encode())
		}
	})
}
