package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/spate-stream/spate/internal/bundle"
	"github.com/spate-stream/spate/internal/meta"
)

const (
	// fetchTimeout bounds one try at fetching a program.
	fetchTimeout = 5 * time.Minute
	// prefetchRetry is the pause between tries at one that no slot is waiting for.
	prefetchRetry = 2 * time.Second
	partSuffix    = ".part"
)

// prefetch tries to get a program for as long as it is retained.
func (s *Supervisor) prefetch(hash meta.Hash) {
	for retained := true; retained; {
		if _, err := s.programs.get(s.ctx, hash); err == nil {
			return
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(prefetchRetry):
		}
		s.mu.Lock()
		retained = slices.Contains(s.programs.retained, hash)
		s.mu.Unlock()
	}
}

// program returns the path of a program. If ctx ends the fetch goes on, since
// other slots may share it.
func (s *Supervisor) program(ctx context.Context, hash meta.Hash) (string, error) {
	var path string
	done := make(chan error, 1)
	s.tasks.Go(func() {
		var err error
		path, err = s.programs.get(s.ctx, hash)
		done <- err
	})
	select {
	case err := <-done:
		return path, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// programs is a cache of executable files and bundles. It is never synced: each use checks
// the hash, and a bad copy is fetched again.
type programs struct {
	dir      string
	open     func(context.Context, meta.Hash) (io.ReadCloser, error)
	fetches  singleflight.Group
	unpacked sync.Map    // has the path of each bundle whose folder is whole
	retained []meta.Hash // guarded by Supervisor.mu
}

// retain deletes all but the given programs, and returns those that are new.
func (p *programs) retain(hashes []meta.Hash) (added []meta.Hash) {
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	if slices.Equal(hashes, p.retained) {
		return nil
	}
	for _, hash := range hashes {
		if !slices.Contains(p.retained, hash) {
			added = append(added, hash)
		}
	}
	p.retained = hashes
	entries, _ := os.ReadDir(p.dir) // What is missed now goes at the next change.
	for _, entry := range entries {
		if hash, _, _ := strings.Cut(entry.Name(), "."); !slices.Contains(hashes, meta.Hash(hash)) {
			p.unpacked.Delete(filepath.Join(p.dir, hash))
			os.RemoveAll(filepath.Join(p.dir, entry.Name()))
		}
	}
	return added
}

// get returns the path of a checked copy of a program.
func (p *programs) get(ctx context.Context, hash meta.Hash) (string, error) {
	path := filepath.Join(p.dir, filepath.Base(string(hash)))
	_, err, _ := p.fetches.Do(string(hash), func() (any, error) {
		if !intact(path, hash) {
			if err := p.fetch(ctx, hash, path); err != nil {
				return nil, err
			}
		}
		return nil, p.unpack(path)
	})
	if err != nil {
		return "", fmt.Errorf("fetch program %.12s: %w", hash, err)
	}
	return path, nil
}

func (p *programs) fetch(ctx context.Context, hash meta.Hash, path string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	source, err := p.open(ctx, hash)
	if err != nil {
		return err
	}
	defer source.Close()
	part, err := os.Create(path + partSuffix)
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	defer part.Close()
	got, err := digest(io.TeeReader(source, part))
	if err != nil {
		return err
	}
	if got != hash {
		return fmt.Errorf("the copy that arrived has the hash %.12s", got)
	}
	if err := part.Chmod(0o755); err != nil {
		return err
	}
	if err := bundle.CloseExecutable(part); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}

func intact(path string, hash meta.Hash) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	got, err := digest(file)
	return err == nil && got == hash
}

func digest(r io.Reader) (meta.Hash, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return meta.Hash(hex.EncodeToString(sum.Sum(nil))), err
}
