package store

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// The index holds the disk id and the fences, and lists every file, so that one
// that goes missing is noticed. It is replaced whole:
//
//	<CRC-32 of the JSON, 8 hex digits>\n
//	<indexFile as JSON>
const (
	indexName   = "index"
	indexFormat = 1
)

type indexFile struct {
	Format int            `json:"format"`
	Disk   logmeta.DiskID `json:"disk"`
	Logs   []logEntry     `json:"logs"`
}

type logEntry struct {
	ID    meta.LogID    `json:"id"`
	Fence logmeta.Epoch `json:"fence"`
	// Version is one at which the masters knew the log.
	Version uint64 `json:"version"`
	// Limit and Trimmed are as last heard, for a start with no master in reach.
	Limit   int64       `json:"limit"`
	Trimmed meta.Offset `json:"trimmed"`
	Copies  []copyEntry `json:"copies"`
}

type copyEntry struct {
	Segment logmeta.SegmentID `json:"segment"`
	BegunOn logmeta.DiskID    `json:"begun_on"`
	Files   []fileEntry       `json:"files"`
}

type fileEntry struct {
	Name  string           `json:"name"`
	Start logmeta.Position `json:"start"`
}

func checksumLine(body []byte) []byte { return fmt.Appendf(nil, "%08x\n", crc32.ChecksumIEEE(body)) }

func decodeIndex(data []byte) (indexFile, error) {
	var file indexFile
	_, body, _ := bytes.Cut(data, []byte("\n"))
	if !bytes.HasPrefix(data, checksumLine(body)) {
		return file, damagef("it fails its checksum")
	}
	err := json.Unmarshal(body, &file)
	if file.Format > indexFormat {
		return file, fmt.Errorf("it has format %d, and this release reads format %d; run a newer release", file.Format, indexFormat)
	}
	if err != nil || file.Disk == "" {
		return file, damagef("it is malformed")
	}
	for _, l := range file.Logs {
		for _, c := range l.Copies {
			stray := func(f fileEntry) bool {
				return filepath.Base(f.Name) != f.Name || !strings.HasSuffix(f.Name, fileSuffix)
			}
			if len(c.Files) == 0 || slices.ContainsFunc(c.Files, stray) {
				return file, damagef("it lists bad files for %s", l.ID)
			}
		}
	}
	return file, nil
}

// An index is the index in memory. Changes by many logs share one write.
type index struct {
	dir string

	writing sync.Mutex // taken before mu
	written uint64     // the count of changes that is on disk

	mu      sync.Mutex
	changes uint64
	disk    logmeta.DiskID
	logs    map[meta.LogID]logEntry
}

func (x *index) diskID() logmeta.DiskID {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.disk
}

func (x *index) renewDisk() logmeta.DiskID {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.changes++
	x.disk = logmeta.DiskID(rand.Text()[:16])
	return x.disk
}

func (x *index) put(e logEntry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.changes++
	x.logs[e.ID] = e
}

func (x *index) drop(id meta.LogID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.changes++
	delete(x.logs, id)
}

// sync returns once every change so far is durable.
func (x *index) sync() error {
	x.mu.Lock()
	wanted := x.changes
	x.mu.Unlock()

	x.writing.Lock()
	defer x.writing.Unlock()
	if x.written >= wanted {
		return nil
	}
	x.mu.Lock()
	changes, file := x.changes, indexFile{Format: indexFormat, Disk: x.disk, Logs: slices.Collect(maps.Values(x.logs))}
	x.mu.Unlock()
	if err := x.write(file); err != nil {
		return fmt.Errorf("write the index: %w", err)
	}
	x.written = changes
	return nil
}

func (x *index) write(file indexFile) error {
	body, err := json.Marshal(file)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(x.dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(x.dir, indexName)
	fault.Point("log.index.before")
	if err := renameio.WriteFile(path, append(checksumLine(body), body...), 0o600, renameio.WithTempDir(x.dir)); err != nil {
		return err
	}
	if err := disk.SyncDir(x.dir); err != nil {
		return err
	}
	fault.Synced(path)
	fault.Point("log.index.after")
	return nil
}
