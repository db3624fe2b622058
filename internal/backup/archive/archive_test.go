package archive_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/backup/archive"
)

func write(t testing.TB, failure error, items ...[]byte) []byte {
	var file bytes.Buffer
	w := archive.NewWriter(&file)
	for _, item := range items {
		if err := w.Item(item); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(failure); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(file []byte, count int) (items [][]byte, err error) {
	r, err := archive.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	for range count {
		item, err := r.Item(4 << 20)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if r.Next() {
		return nil, errors.New("there is another item")
	}
	return items, r.Err()
}

func TestItemsComeBack(t *testing.T) {
	items := [][]byte{[]byte("one"), {}, bytes.Repeat([]byte("several pieces "), 200_000), {0}}
	got, err := read(write(t, nil, items...), len(items))
	if err != nil || !slices.EqualFunc(got, items, bytes.Equal) {
		t.Fatalf("read %d items, %v", len(got), err)
	}
	if _, err := read(write(t, nil, make([]byte, 4<<20+1)), 1); !errors.Is(err, archive.ErrDamaged) {
		t.Errorf("an item past the limit gave %v", err)
	}
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	items := [][]byte{[]byte("the first item"), []byte("and the second")}
	file := write(t, nil, items...)
	for i := range file {
		if archive.Verify(bytes.NewReader(file[:i])) == nil {
			t.Errorf("the first %d of %d bytes passed", i, len(file))
		}
		for bit := range 8 {
			changed := slices.Clone(file)
			changed[i] ^= 1 << bit
			// Some bits of gzip's header and padding mean nothing.
			if got, _ := read(changed, 2); archive.Verify(bytes.NewReader(changed)) == nil && !slices.EqualFunc(got, items, bytes.Equal) {
				t.Errorf("with bit %d of byte %d changed, it passed as %q", bit, i, got)
			}
		}
	}
	for says, bad := range map[string][]byte{
		"not a Spate backup":       []byte("hello"),
		`has format "2"`:           bytes.Replace(file, []byte("1\n"), []byte("2\n"), 1),
		"damaged or incomplete":    append(slices.Clone(file), "and more"...),
		"failed: a keeper is gone": write(t, errors.New("a keeper is gone"), items...),
	} {
		if err := archive.Verify(bytes.NewReader(bad)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(write(f, nil, []byte("one"), []byte("two")))
	f.Add(write(f, errors.New("no"), []byte("one")))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := read(file, 2); err == nil && archive.Verify(bytes.NewReader(file)) != nil {
			t.Error("it can be read, and fails Verify")
		}
	})
}
