package bundle_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/meta"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pack makes a folder whose files have the given age and mode, and returns its bundle.
func pack(t testing.TB, age time.Duration, mode fs.FileMode) []byte {
	dir := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(dir, "lib", "deep"), 0o700))
	for name, mode := range map[string]fs.FileMode{"run.sh": mode | 0o100, "lib/deep/table.csv": mode, ".program": 0o700} {
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, []byte(name), mode))
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	check(t, os.Symlink("run.sh", filepath.Join(dir, "link")))
	check(t, os.Symlink("nothing", filepath.Join(dir, "dangling")))
	files, err := bundle.List([]meta.Include{{Name: ".", Path: dir}, {Name: "made", Data: []byte("made")}}, nil)
	check(t, err)
	var packed bytes.Buffer
	check(t, bundle.Write(&packed, filepath.Join(dir, ".program"), files))
	return packed.Bytes()
}

func TestTheSameFilesGiveTheSameBundleAndComeBack(t *testing.T) {
	packed := pack(t, 0, 0o600)
	if !bytes.Equal(packed, pack(t, time.Hour, 0o664)) {
		t.Error("times, modes or paths changed the bundle")
	}
	dir := filepath.Join(t.TempDir(), "code")
	check(t, bundle.Unpack(bytes.NewReader(packed), dir))
	for path, want := range map[string]string{
		dir + "/run.sh":             "-rwxr-xr-x run.sh",
		dir + "/link":               "-rwxr-xr-x run.sh",
		dir + "/lib/deep/table.csv": "-rw-r--r-- lib/deep/table.csv",
		dir + "/made":               "-rw-r--r-- made",
		bundle.Program(dir):         "-rwxr-xr-x .program",
	} {
		info, err := os.Lstat(path)
		check(t, err)
		if data, _ := os.ReadFile(path); info.Mode().String()+" "+string(data) != want {
			t.Errorf("%s is %s %s, want %s", path, info.Mode(), data, want)
		}
	}
}

func TestListRefusesPathsOutsideAndLinksThatLoop(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink(".", filepath.Join(dir, "loop")))
	for _, in := range []meta.Include{{Name: "../up", Path: "bundle.go"}, {Name: "/abs", Path: "bundle.go"}, {Name: "gone", Path: "gone"}, {Name: ".", Path: dir}} {
		if files, err := bundle.List([]meta.Include{in}, nil); err == nil {
			t.Errorf("%v gave %v", in, files)
		}
	}
}

func forged(headers ...tar.Header) []byte {
	packed := bytes.NewBufferString("spate bundle 1\n")
	archive := tar.NewWriter(packed)
	for _, h := range headers {
		_ = archive.WriteHeader(&h) // One too large is meant to be cut short.
	}
	archive.Close()
	return packed.Bytes()
}

var bad = map[string][]byte{
	"a path above":     forged(tar.Header{Name: "../escaped"}),
	"an absolute path": forged(tar.Header{Name: "/escaped"}),
	"a link":           forged(tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/escaped"}),
	"a name twice":     forged(tar.Header{Name: "a"}, tar.Header{Name: "a"}),
	"a huge file":      forged(tar.Header{Name: "a", Size: 1 << 40}),
	"a short file":     forged(tar.Header{Name: "a", Size: 10}),
	"a later version":  []byte("spate bundle 2\n"),
}

func TestUnpackRefuses(t *testing.T) {
	for name, packed := range bad {
		if err := bundle.Unpack(bytes.NewReader(packed), filepath.Join(t.TempDir(), "code")); err == nil || errors.Is(err, bundle.ErrNotBundle) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if err := bundle.Unpack(bytes.NewReader([]byte("\x7fELF")), filepath.Join(t.TempDir(), "code")); !errors.Is(err, bundle.ErrNotBundle) {
		t.Errorf("a program gave %v", err)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(pack(f, 0, 0o600))
	for _, packed := range bad {
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		outer := t.TempDir()
		_ = bundle.Unpack(bytes.NewReader(packed), filepath.Join(outer, "code")) // Most are damaged.
		if entries, _ := os.ReadDir(outer); len(entries) > 1 {
			t.Errorf("it made %v", entries)
		}
	})
}
