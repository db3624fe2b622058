package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/testenv"
	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

// A tail is a spout that follows files in a folder, and can be made to crash.
type tail struct {
	t   *testing.T
	dir string
	kit *spatetest.Kit
	// crashes takes what to do while the spout is down.
	crashes chan func()
	want    []string
	// trouble is in the one error that is expected, if any.
	trouble string
}

func follow(t *testing.T, in Input) *tail {
	t.Parallel()
	f := &tail{t: t, dir: t.TempDir(), crashes: make(chan func())}
	in.Path, in.Follow = f.path(in.Path), true
	s := Spout(in).(spout)
	s.Logged = func(ctx context.Context, out *topology.Source) error {
		for ctx.Err() == nil {
			life, crash := context.WithCancel(ctx)
			ended := make(chan error)
			go func() { ended <- s.in.run(life, localDisk{}, out) }()
			select {
			case meanwhile := <-f.crashes:
				crash()
				if err := <-ended; !errors.Is(err, context.Canceled) {
					t.Errorf("the spout ended with %v", err)
				}
				meanwhile()
			case err := <-ended:
				crash()
				return err
			}
		}
		return nil
	}
	topo := topology.New("test")
	topo.Spout("in", s)
	f.kit = spatetest.Start(t, topo, "in")
	return f
}

func (f *tail) path(name string) string { return filepath.Join(f.dir, name) }

func (f *tail) append(name, text string) {
	file := must(os.OpenFile(f.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer file.Close()
	must(file.WriteString(text))
}

func (f *tail) read(name string) string { return string(must(os.ReadFile(f.path(name)))) }

func (f *tail) move(from, to string) { check(os.Rename(f.path(from), f.path(to))) }

// age makes a file as old as it would be if rotations took their time.
func (f *tail) age(name string, by time.Duration) {
	check(os.Chtimes(f.path(name), time.Time{}, time.Now().Add(-by)))
}

func (f *tail) whileDown(do func()) {
	done := make(chan struct{})
	f.crashes <- func() {
		defer close(done)
		do()
	}
	<-done
}

// expect waits for these records, after those expected before and with no others.
func (f *tail) expect(records ...string) {
	f.t.Helper()
	f.want = append(f.want, records...)
	testenv.Await(f.t, "the records", func() bool { return len(f.kit.Emitted("in")) >= len(f.want) })
	sameLines(f.t, emitted(f.kit), f.want)
	errs := f.kit.Errors()
	if (len(errs) > 0) != (f.trouble != "") || len(errs) > 1 || !strings.Contains(fmt.Sprint(errs), f.trouble) {
		f.t.Fatalf("got the errors %v, want %q", errs, f.trouble)
	}
}

func TestFollowWaitsForWholeLines(t *testing.T) {
	f := follow(t, Input{Path: "app.log"})
	f.append("app.log", "one\ntw")
	f.expect("one")
	f.whileDown(func() { f.append("app.log", "o\nthr") })
	f.expect("two")
	f.append("app.log", "ee\n")
	f.expect("three")
}

func TestFollowUTF16Table(t *testing.T) {
	f := follow(t, Input{Path: "app.csv", Format: format.CSV{}, Fields: []string{"b"}})
	text := utf16("a;b\r\n1;x\r\n2;😀\r\n3;z\r\n", unicode.LittleEndian)
	f.append("app.csv", text[:29])
	f.expect("x")
	f.append("app.csv", text[29:35])
	f.expect("😀")
	f.whileDown(func() { f.append("app.csv", text[35:]) })
	f.expect("z")
}

func TestFollowThroughRenames(t *testing.T) {
	f := follow(t, Input{Path: "app.log"})
	f.append("app.log", "same\n")
	f.expect("same")
	f.move("app.log", "renamed")
	f.append("app.log", "same\n")
	f.expect("same")
	f.append("renamed", "straggler\nunfinished")
	f.expect("straggler", "unfinished")
	f.whileDown(func() { f.append("app.log", "last\n") })
	f.expect("last")
}

func TestFollowThroughRotationsWhileDown(t *testing.T) {
	f := follow(t, Input{Path: "app.log"})
	f.append("app.log.3", "before its time\n")
	f.age("app.log.3", 3*time.Hour)
	f.append("app.log", joined(numbers(0, 2000)))
	f.expect(numbers(0, 2000)...)
	f.whileDown(func() {
		write(f.path("app.log.2.gz"), zipped(f.read("app.log")+"first\n"))
		f.age("app.log.2.gz", 2*time.Hour)
		check(os.Remove(f.path("app.log")))
		f.append("app.log.1", "second\n")
		f.age("app.log.1", time.Hour)
		f.append("app.log", "third\n")
	})
	f.expect("first", "second", "third")
}

func TestFollowThroughTruncation(t *testing.T) {
	f := follow(t, Input{Path: "app.log"})
	f.append("app.log", "one\n")
	f.expect("one")
	write(f.path("app.log"), "longer than before\n")
	f.expect("longer than before")
	f.whileDown(func() {
		write(f.path("app.log.1"), f.read("app.log")+"only in the copy\n")
		write(f.path("app.log"), "after the copy, and longer again\n")
	})
	f.expect("only in the copy", "after the copy, and longer again")
}

func TestFollowKnowsCopiesThatMatchToo(t *testing.T) {
	f := follow(t, Input{Path: "app.log*"})
	f.append("app.log", "one\n")
	f.expect("one")
	write(f.path("app.log.1"), "one\n")
	f.append("app.log", "too late for the copy\n")
	f.expect("too late for the copy")
	write(f.path("app.log"), "two\n")
	f.expect("two")

	write(f.path("app.log.2.gz"), zipped("one\n"))
	check(os.Remove(f.path("app.log.1")))
	f.move("app.log", "app.log.1")
	f.append("app.log", "three\n")
	f.expect("three")
	f.whileDown(func() { f.append("app.log", "four\n") })
	f.expect("four")
	f.append("app.log", "five\n")
	f.expect("five")
}

func TestFollowGoesOnBesideABadFile(t *testing.T) {
	f := follow(t, Input{Path: "*.csv", Format: format.CSV{}, Fields: []string{"n"}})
	f.trouble = `two columns are named "n"`
	f.append("a.csv", "n,n\n1,2\n")
	f.append("b.csv", "n\n3\n")
	f.expect("3")
	f.append("c.csv", "n\n3\n")
	f.expect("3")
}

func TestFollowMergesABacklog(t *testing.T) {
	t.Parallel()
	dir, want := t.TempDir(), numbers(10_000, 30_000)
	for parity, name := range []string{"even", "odd"} {
		own := slices.DeleteFunc(slices.Clone(want), func(n string) bool { return int(n[4])%2 != parity })
		write(filepath.Join(dir, name), "at\n"+joined(own))
	}
	topo := topology.New("test")
	topo.Spout("in", Spout(Input{Path: filepath.Join(dir, "*"), Format: format.CSV{}, Fields: []string{"at"}, Follow: true})).EventTime("at", 0).UnixTime(time.Second)
	(&tail{t: t, kit: spatetest.Start(t, topo, "in")}).expect(want...)
}
