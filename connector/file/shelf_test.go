package file

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/nodefile"
)

func newShelf(topology, run string) shelf {
	return shelf{localDisk{}, owner{topology, "out", run}, slog.New(slog.DiscardHandler)}
}

func rows(offset int, text string) piece {
	return piece{offset: int64(offset), header: []byte("h\n"), rows: []byte(text)}
}

func holds(t interface{ Fatalf(string, ...any) }, name, want string) {
	if got := string(must(os.ReadFile(name))); got != want {
		t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

// Any batch may come again at any time, from a task that was replaced, and any
// write may be torn by a crash.
func TestRepeatsAndTornWrites(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		name, s := filepath.Join(t.TempDir(), "out"), newShelf("t", "1")
		s.disk = unsynced{}
		var pieces []piece
		want := "h\n"
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[a-z]{1,5}\n`), 1, 4).Draw(rt, "batches") {
			before := len(want)
			pieces, want = append(pieces, rows(before-2, text)), want+text
			check(s.write(t.Context(), name, pieces[len(pieces)-1]))
			if len(pieces) == 1 {
				before = 0
			}
			if cut := rapid.IntRange(before, len(want)).Draw(rt, "cut"); cut < len(want) {
				check(os.Truncate(name, int64(cut)))
				check(os.Truncate(name, int64(rapid.IntRange(cut, len(want)).Draw(rt, "zeros"))))
				check(s.prepare(name))
				check(s.write(t.Context(), name, pieces[len(pieces)-1]))
			}
			check(s.write(t.Context(), name, rapid.SampledFrom(pieces).Draw(rt, "repeat")))
			holds(rt, name, want)
		}
	})
}

// unsynced is a disk that is quick.
type unsynced struct{ localDisk }

type unsyncedFile struct{ handle }

func (unsyncedFile) Sync() error { return nil }

func (d unsynced) Edit(name string, by nodefile.Editor) (handle, error) {
	f, err := d.localDisk.Edit(name, by)
	return unsyncedFile{f}, err
}

func (unsynced) Replace(name string, content io.Reader) error {
	return os.WriteFile(name, must(io.ReadAll(content)), 0o600)
}

func TestOnlyItsOwnFileIsReplaced(t *testing.T) {
	t.Parallel()
	name := write(filepath.Join(t.TempDir(), "out.csv"), "precious\n")
	first, second := newShelf("t", "1"), newShelf("t", "2")
	refused(t, first.prepare(name), "this sink did not write it")
	refused(t, first.write(t.Context(), name, rows(0, "a\n")), "this sink did not write it")
	holds(t, name, "precious\n")

	check(first.prepare(write(name, "")))
	refused(t, first.write(t.Context(), write(name, "precious\n"), rows(0, "a\n")), "has been changed")
	check(first.write(t.Context(), write(name, ""), rows(0, "a\n")))
	check(first.write(t.Context(), partName(name, 7), rows(0, "b\n")))
	refused(t, newShelf("other", "3").prepare(name), `in the topology "t"`)

	check(second.prepare(name))
	holds(t, name, "")
	if _, err := os.Stat(partName(name, 7)); err == nil {
		t.Error("a part of the first run is left")
	}
	check(second.write(t.Context(), name, rows(0, "c\n")))
	refused(t, first.write(t.Context(), name, rows(2, "d\n")), "taken over by another run")
	holds(t, name, "h\nc\n")

	refused(t, newShelf("t", "4").prepare(write(name, "someone else's\n")), "has been changed")
}

func TestOneOfTwoTopologiesGetsAMissingFile(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("locks belong to a process here, and the two topologies share one")
	}
	for range 10 {
		name := filepath.Join(t.TempDir(), "out")
		var errs [2]error
		var rivals sync.WaitGroup
		texts := []string{"a long row\n", "b\n"}
		for i, text := range texts {
			rivals.Go(func() {
				s := newShelf(text, "1")
				if errs[i] = s.prepare(name); errs[i] == nil {
					errs[i] = s.write(t.Context(), name, rows(0, text))
				}
			})
		}
		rivals.Wait()
		winner := slices.Index(errs[:], nil)
		if winner < 0 || errs[1-winner] == nil {
			t.Fatalf("got %v", errs)
		}
		check(newShelf(texts[winner], "1").write(t.Context(), name, rows(len(texts[winner]), "more\n")))
		holds(t, name, "h\n"+texts[winner]+"more\n")
	}
}

func TestAFrozenTaskHoldsUpNoSuccessor(t *testing.T) {
	t.Parallel()
	name, s := filepath.Join(t.TempDir(), "out"), newShelf("t", "1")
	defer must(s.open(name)).Close()
	check(s.write(t.Context(), name, rows(0, "a\n")))
	holds(t, name, "h\na\n")
}

func TestMovedOutputBeginsAnew(t *testing.T) {
	t.Parallel()
	name, s := filepath.Join(t.TempDir(), "new", "out"), newShelf("t", "1")
	check(s.write(t.Context(), name, rows(0, "a\n")))
	check(os.Rename(name, name+".1"))
	check(s.write(t.Context(), name, rows(2, "b\n")))
	again := rows(0, "a\n")
	again.repeat = true
	check(s.write(t.Context(), name, again))
	check(s.write(t.Context(), name, rows(4, "c\n")))
	holds(t, name, "h\nb\nc\n")

	check(os.Truncate(name, 5))
	refused(t, s.write(t.Context(), name, rows(6, "d\n")), "has lost 1 bytes")
}

func TestRollbackSetsLaterOutputAside(t *testing.T) {
	t.Parallel()
	name, s := filepath.Join(t.TempDir(), "out"), newShelf("t", "1")
	for _, p := range []piece{rows(0, "a\n"), rows(2, "wrong\n"), rows(8, "too\n"), rows(2, "b\n")} {
		check(s.write(t.Context(), name, p))
	}
	holds(t, name, "h\na\nb\n")
	holds(t, must(filepath.Glob(name + ".set-aside-*"))[0], "wrong\ntoo\n")
}

func FuzzLabel(f *testing.F) {
	f.Add(`{"format":1,"topology":"t","bolt":"out","run":"1","base":0,"head":1,"head_size":4}`)
	f.Add(`{"format":1,"topology":"t","bolt":"out","run":"0","head_size":-1}`)
	f.Add(`{"format":`)
	name := filepath.Join(f.TempDir(), "out")
	f.Fuzz(func(t *testing.T, label string) {
		write(labelName(write(name, "precious\n")), label)
		s := newShelf("t", "1")
		_, _ = s.prepare(name), s.write(t.Context(), name, rows(0, "a\n"))
		holds(t, name, "precious\n")
	})
}
