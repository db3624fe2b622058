// Package blob keeps files on one disk, each named by the SHA-256 of its bytes.
//
// A store is a folder. The name is the checksum, so a blob has no header:
//
//	v1/HASH        a blob
//	damaged/HASH   a blob that no longer matched its name, kept for the operator
//	tmp/           writes in progress, cleared by Open
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
)

// What can go wrong with a blob.
var (
	ErrNotFound = errors.New("no such blob")
	ErrTooLarge = errors.New("the blob is too large")
	ErrMismatch = errors.New("the bytes do not match their hash")
	// ErrDamaged comes once, from the read that set the blob aside. It wraps
	// ErrNotFound: the remedy is the same, to get a copy from elsewhere.
	ErrDamaged = fmt.Errorf("%w: it was damaged", ErrNotFound)
)

// A Store is safe for concurrent use by one process.
type Store struct {
	blobs, damaged, tmp string
}

// Info describes a stored blob.
type Info struct {
	Hash meta.Hash
	Size int64
	// Stored is the time of the latest Put, so that a sweep can spare new blobs.
	Stored time.Time
}

// Open returns the store in dir, and makes it if need be.
func Open(dir string) (*Store, error) {
	s := &Store{blobs: filepath.Join(dir, "v1"), damaged: filepath.Join(dir, "damaged"), tmp: filepath.Join(dir, "tmp")}
	err := errors.Join(
		os.RemoveAll(s.tmp),
		os.MkdirAll(s.blobs, 0o700),
		os.MkdirAll(s.damaged, 0o700),
		os.MkdirAll(s.tmp, 0o700),
		disk.SyncDir(dir),
		disk.SyncDir(filepath.Dir(dir)),
	)
	if err != nil {
		return nil, fmt.Errorf("open the blob store: %w", err)
	}
	return s, nil
}

// Put stores at most limit bytes from r, and returns once they are synced. If
// want is not empty they must have that hash. A failed Put leaves nothing behind.
func (s *Store) Put(r io.Reader, want meta.Hash, limit int64) (Info, error) {
	tmp, err := os.CreateTemp(s.tmp, "")
	if err != nil {
		return Info{}, fmt.Errorf("store a blob: %w", err)
	}
	defer os.Remove(tmp.Name())
	defer tmp.Close()

	hash, size, err := digest(io.TeeReader(io.LimitReader(r, limit+1), tmp))
	switch {
	case err != nil:
		return Info{}, fmt.Errorf("store a blob: %w", err)
	case size > limit:
		return Info{}, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
	case want != "" && hash != want:
		return Info{}, fmt.Errorf("%w: wanted %.64q and got %q", ErrMismatch, want, hash)
	}
	if err := s.commit(tmp, hash); err != nil {
		return Info{}, fmt.Errorf("store blob %s: %w", hash, err)
	}
	return Info{Hash: hash, Size: size, Stored: time.Now()}, nil
}

func (s *Store) commit(tmp *os.File, hash meta.Hash) error {
	fault.Point("blob.before-sync")
	if err := tmp.Sync(); err != nil {
		return err
	}
	fault.Point("blob.before-rename")
	if err := os.Rename(tmp.Name(), filepath.Join(s.blobs, string(hash))); err != nil {
		return err
	}
	if err := disk.SyncDir(s.blobs); err != nil {
		return err
	}
	fault.Point("blob.after-sync")
	return nil
}

// Get checks the whole blob, and then returns it for reading and closing.
func (s *Store) Get(hash meta.Hash) (*os.File, error) {
	file, err := s.Unchecked(hash)
	if err != nil {
		return nil, err
	}
	got, _, err := digest(file)
	if err == nil && got != hash {
		err = s.setAside(file, hash)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, describe(hash, err)
	}
	return file, nil
}

// Unchecked opens a blob for a caller who knows that it is sound.
func (s *Store) Unchecked(hash meta.Hash) (*os.File, error) {
	path, err := s.path(hash)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, describe(hash, err)
	}
	return file, nil
}

// Read is Get for a blob that fits in memory.
func (s *Store) Read(hash meta.Hash) ([]byte, error) {
	file, err := s.Get(hash)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (s *Store) setAside(file *os.File, hash meta.Hash) error {
	aside := filepath.Join(s.damaged, string(hash))
	read, err := file.Stat()
	if err != nil {
		return err
	}
	// A Put may have replaced the damaged file since it was opened.
	if now, err := os.Stat(file.Name()); err != nil || !os.SameFile(read, now) {
		return ErrDamaged
	}
	if err := os.Rename(file.Name(), aside); err != nil {
		return fmt.Errorf("%w, and could not be set aside: %w", ErrDamaged, err)
	}
	return fmt.Errorf("%w, and is set aside as %s", ErrDamaged, aside)
}

// Stat describes a blob without checking its bytes.
func (s *Store) Stat(hash meta.Hash) (Info, error) {
	path, err := s.path(hash)
	if err != nil {
		return Info{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, describe(hash, err)
	}
	return Info{Hash: hash, Size: info.Size(), Stored: info.ModTime()}, nil
}

// List describes every blob, in order of hash.
func (s *Store) List() ([]Info, error) {
	entries, err := os.ReadDir(s.blobs)
	if err != nil {
		return nil, fmt.Errorf("list blobs: %w", err)
	}
	var infos []Info
	for _, entry := range entries {
		info, err := s.Stat(meta.Hash(entry.Name()))
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Remove deletes a blob, if it is there. Readers that have it open carry on.
func (s *Store) Remove(hash meta.Hash) error {
	path, err := s.path(hash)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return describe(hash, err)
	}
	return nil
}

var validHash = regexp.MustCompile(`^[0-9a-f]{64}$`)

// ValidHash reports whether hash could name a blob.
func ValidHash(hash meta.Hash) bool { return validHash.MatchString(string(hash)) }

func (s *Store) path(hash meta.Hash) (string, error) {
	if !ValidHash(hash) {
		return "", fmt.Errorf("%w: %.80q is not a SHA-256 in lower-case hex", ErrNotFound, hash)
	}
	return filepath.Join(s.blobs, string(hash)), nil
}

func describe(hash meta.Hash, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNotFound
	}
	return fmt.Errorf("blob %s: %w", hash, err)
}

func digest(r io.Reader) (meta.Hash, int64, error) {
	sum := sha256.New()
	size, err := io.Copy(sum, r)
	return meta.Hash(hex.EncodeToString(sum.Sum(nil))), size, err
}
