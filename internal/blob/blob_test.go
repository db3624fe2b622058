package blob_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/meta"
)

const text = "the quick brown fox"

var hash = meta.HashOf([]byte(text))

func open(t *testing.T, dir string) *blob.Store {
	t.Helper()
	s, err := blob.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func put(t *testing.T, s *blob.Store) {
	t.Helper()
	if info, err := s.Put(strings.NewReader(text), "", int64(len(text))); err != nil || info.Hash != hash {
		t.Errorf("Put gave %v, %v", info, err)
	}
}

func expectText(t *testing.T, s *blob.Store) {
	t.Helper()
	if data, err := s.Read(hash); string(data) != text {
		t.Errorf("Read gave %q, %v", data, err)
	}
}

func files(t *testing.T, dir string) (paths []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestBlobsOutliveTheProcessAndHalfWrittenOnesDoNot(t *testing.T) {
	dir := t.TempDir()
	put(t, open(t, dir))
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "tmp", "half"), nil, 0o600), os.WriteFile(filepath.Join(dir, "v1", "stray"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	s := open(t, dir)
	expectText(t, s)
	if list, err := s.List(); len(list) != 1 || list[0].Hash != hash || list[0].Size != int64(len(text)) {
		t.Errorf("List gave %v, %v", list, err)
	}
	if err := errors.Join(s.Remove(hash), s.Remove(hash)); err != nil {
		t.Error(err)
	}
	if _, err := s.Stat(hash); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("Stat gave %v", err)
	}
	if left := files(t, dir); !slices.Equal(left, []string{"v1/stray"}) {
		t.Errorf("left %v", left)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAFailedPutLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for want, r := range map[error]io.Reader{
		blob.ErrMismatch:    strings.NewReader("another text"),
		blob.ErrTooLarge:    endless{},
		io.ErrUnexpectedEOF: io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		if _, err := s.Put(r, hash, 100); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if left := files(t, dir); left != nil {
		t.Errorf("left %v", left)
	}
}

func TestDamageIsSetAsideAndRepairedByAPut(t *testing.T) {
	for _, damaged := range []string{"", text[:5], "The" + text[3:], text + "!"} {
		dir := t.TempDir()
		s := open(t, dir)
		if err := os.WriteFile(filepath.Join(dir, "v1", string(hash)), []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Get(hash); !errors.Is(err, blob.ErrDamaged) || !errors.Is(err, blob.ErrNotFound) {
			t.Errorf("%q gave %v", damaged, err)
		}
		if left := files(t, dir); !slices.Equal(left, []string{"damaged/" + string(hash)}) {
			t.Errorf("%q left %v", damaged, left)
		}
		put(t, s)
		expectText(t, s)
	}
}

func TestOnlyHashesNameFiles(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	if err := os.WriteFile(filepath.Join(dir, "other"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := s.Get("../other")
	if !errors.Is(err, blob.ErrNotFound) || s.Remove("../other") == nil || !slices.Equal(files(t, dir), []string{"other"}) {
		t.Errorf("Get gave %v, and left %v", err, files(t, dir))
	}
}

func TestConcurrentPutsOfOneBlob(t *testing.T) {
	s := open(t, t.TempDir())
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			put(t, s)
			expectText(t, s)
		})
	}
	wg.Wait()
}
