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
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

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

// programs is a cache of executable files. It is never synced: each use checks
// the hash, and a bad copy is fetched again.
type programs struct {
	dir      string
	open     func(context.Context, meta.Hash) (io.ReadCloser, error)
	fetches  singleflight.Group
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
		if !slices.Contains(hashes, meta.Hash(strings.TrimSuffix(entry.Name(), partSuffix))) {
			os.Remove(filepath.Join(p.dir, entry.Name()))
		}
	}
	return added
}

// get returns the path of a checked copy of a program.
func (p *programs) get(ctx context.Context, hash meta.Hash) (string, error) {
	path := filepath.Join(p.dir, filepath.Base(string(hash)))
	_, err, _ := p.fetches.Do(string(hash), func() (any, error) {
		if intact(path, hash) {
			return nil, nil
		}
		return nil, p.fetch(ctx, hash, path)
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
	// A child that is being forked holds this descriptor until it execs, and a
	// file that is open for writing cannot be run. This waits for such forks.
	syscall.ForkLock.RLock()
	err = part.Close()
	syscall.ForkLock.RUnlock()
	if err != nil {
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
