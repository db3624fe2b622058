package cluster

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/spate-stream/spate/jepsen/schedule"
)

const pageSize = 4096

// patterns find each class of files in a node's directory.
var patterns = map[schedule.Files][]string{
	schedule.LogFiles:      {"logs/*.db", "logs/index"},
	schedule.RaftFiles:     {"raft/*-v1", "raft/*.db"},
	schedule.BlobFiles:     {"blobs/v1/*", "blobs/state/*/v1/*"},
	schedule.IdentityFiles: {"node.json", "credentials.pem", "view.json"},
}

// LoseUnsynced takes the files of nodes that are held down back to their last sync.
func (c *Cluster) LoseUnsynced(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, c.loseUnsynced(name))
	}
	return err
}

func (c *Cluster) loseUnsynced(name string) error {
	err := c.faults.LoseUnsynced(c.dev.NodeDir(name), func(path string) bool { return filepath.Ext(path) == ".db" })
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was wiped.
	}
	return err
}

// Wipe deletes the directory of a node that is held down.
func (c *Cluster) Wipe(name string) error {
	return errors.Join(c.dev.Wipe(name), c.faults.Forget(c.dev.NodeDir(name)))
}

// Damage harms some files of a node that is held down, and reports whether any
// changed. Rot changes text, wherever it is found; the other harms take one to
// three files.
func (c *Cluster) Damage(name string, f schedule.Fault, text string) (changed bool, err error) {
	var paths []string
	for _, pattern := range patterns[f.Files] {
		found, err := fs.Glob(os.DirFS(c.dev.NodeDir(name)), pattern)
		if err != nil {
			return false, err
		}
		paths = append(paths, found...)
	}
	r := rand.New(rand.NewPCG(f.Seed, 0))
	if f.Harm != schedule.Rot {
		r.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
		paths = paths[:min(len(paths), 1+r.IntN(3))]
	}
	for _, path := range paths {
		path = filepath.Join(c.dev.NodeDir(name), path)
		sound, err := os.ReadFile(path)
		if err != nil {
			return changed, err
		}
		if f.Harm == schedule.Remove {
			changed, err = true, errors.Join(os.Remove(path), c.faults.Forget(path))
		} else if harmed := harm(bytes.Clone(sound), f.Harm, text, r); !bytes.Equal(harmed, sound) {
			changed, err = true, errors.Join(os.WriteFile(path, harmed, 0o600), c.faults.Keep(path))
		}
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}

func harm(data []byte, how schedule.Harm, text string, r *rand.Rand) []byte {
	// Much of a bbolt file is zeros that nothing reads.
	var used []int
	for at := 0; at < len(data); at += 1 + len(data)>>16 {
		if data[at] != 0 {
			used = append(used, at)
		}
	}
	if len(used) == 0 {
		return data
	}
	somewhere := func() int { return used[r.IntN(len(used))] }
	switch how {
	case schedule.Flip:
		for range 1 + r.IntN(16) {
			data[somewhere()] ^= 1 << r.IntN(8)
		}
	case schedule.Rot:
		return bytes.ReplaceAll(data, []byte(text), bytes.Repeat([]byte{'#'}, len(text)))
	case schedule.Zero:
		page := data[somewhere()/pageSize*pageSize:]
		clear(page[:min(len(page), pageSize)])
	case schedule.Truncate:
		return data[:somewhere()]
	}
	return data
}
