package nodefile

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// connect returns a session, and the server's end of its replies.
func connect(t *testing.T, grants ...Grant) (*Remote, io.Closer) {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	done := make(chan struct{})
	go func() { _ = Serve(in, out, grants); close(done) }()
	r := &Remote{node: "a", enc: gob.NewEncoder(requests), dec: gob.NewDecoder(replies), end: func() { requests.Close() }, slow: func() {}}
	t.Cleanup(func() { r.Close(); <-done })
	return r, out
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFilesAreAsOnTheNode(t *testing.T) {
	name := filepath.Join(t.TempDir(), "out.csv")
	r, _ := connect(t, Grant{name, true})
	if _, err := r.Open(name); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a missing file: %v", err)
	}
	data := bytes.Repeat([]byte("0123456"), maxData/3)
	f := must(r.Edit(name, 1))
	must(f.WriteAt(data, 0))
	must(0, r.Replace(name+".aside", io.NewSectionReader(f, 7, 14)))
	must(0, os.Rename(name, name+".1"))
	got := make([]byte, len(data)+1)
	if n, err := f.ReadAt(got, 0); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], data) {
		t.Errorf("read %d of %d bytes from a renamed file: %v", n, len(data), err)
	}
	must(0, f.Truncate(3))
	if info, want := must(f.Info()), must(Local{}.Stat(name+".1")); info.ID != want.ID || info.Size != 3 {
		t.Errorf("got %+v, want %+v", info, want)
	}
	if aside := string(must(os.ReadFile(name + ".aside"))); aside != "01234560123456" {
		t.Errorf("the replaced file has %q", aside)
	}
}

func TestOnlyDeclaredPathsAreServed(t *testing.T) {
	dir := t.TempDir()
	must(0, os.Mkdir(dir+"/logs", 0o755))
	for _, name := range []string{"logs/a", "logs2", "other", "outer.csv"} {
		must(0, os.WriteFile(dir+"/"+name, nil, 0o644))
	}
	r, _ := connect(t, Grant{dir + "/logs", false}, Grant{dir + "/out.csv", true})
	for name, want := range map[string]string{
		"logs/a": "r", "logs2": "", "logs/../other": "", "outer.csv": "",
		"out.csv": "rw", "out-2.csv": "rw", ".out-2.csv.spate": "rw", "out.csv/../other": "",
	} {
		_, editErr := r.Edit(dir+"/"+name, 1)
		_, openErr := r.Open(dir + "/" + name)
		if (openErr == nil) != strings.Contains(want, "r") || (editErr == nil) != strings.Contains(want, "w") {
			t.Errorf("%s should allow %q: open: %v; edit: %v", name, want, openErr, editErr)
		}
	}
	if names := must(r.Glob(dir + "/l*")); !slices.Equal(names, []string{dir + "/logs"}) {
		t.Errorf("a pattern shows %q", names)
	}
	if r.Remove(dir+"/logs/a") == nil {
		t.Error("an input was removed")
	}
}

func TestALostNodeIsNotTheEndOfAFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "f")
	r, node := connect(t, Grant{name, true})
	f := must(r.Edit(name, 1))
	node.Close()
	_, readErr := f.ReadAt(make([]byte, 1), 0)
	_, statErr := r.Stat(name)
	for _, err := range []error{readErr, statErr, r.Err()} {
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzServe(f *testing.F) {
	var seed bytes.Buffer
	enc := gob.NewEncoder(&seed)
	must(0, errors.Join(enc.Encode(request{Op: opOpen, Name: "/none"}), enc.Encode(request{Op: opRead, File: 1, Size: -1})))
	f.Add(seed.Bytes())
	f.Add(seed.Bytes()[:seed.Len()-3])
	f.Fuzz(func(t *testing.T, requests []byte) {
		var replies bytes.Buffer
		_ = Serve(bytes.NewReader(requests), &replies, nil)
		for dec := gob.NewDecoder(&replies); replies.Len() > 0; {
			var r reply
			if err := dec.Decode(&r); err != nil || r.File != 0 || r.Names != nil || r.Data != nil {
				t.Fatalf("with no grant, got %+v, %v", r, err)
			}
		}
	})
}
