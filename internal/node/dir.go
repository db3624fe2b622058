package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/disk"
	"github.com/spate-stream/spate/internal/fault"
	"github.com/spate-stream/spate/internal/pki"
)

// What a data directory holds. The roles add logs/ and workers/.
const (
	lockFile        = "lock"
	memberFile      = "node.json"       // a member; written last, so it marks the directory as in use
	credentialsFile = "credentials.pem" // the node's key and certificate
	caFile          = "ca.pem"          // the cluster's CA, for clients such as curl
	viewFile        = "view.json"       // the catalog as last heard of
	raftDir         = "raft"
	blobsDir        = "blobs"
	// spareSuffix marks a second copy of a file that no peer could replace.
	spareSuffix = ".spare"
)

// A member is what a node remembers of itself. It holds secrets.
type member struct {
	Cluster string `json:"cluster"`
	// Node has the name, id, roles and advertised address.
	Node       catalog.Node `json:"node"`
	Bind       string       `json:"bind"`
	WorkerUser string       `json:"worker_user,omitempty"`
	GossipKey  []byte       `json:"gossip_key"`
	// Authority is the CA with its key, on masters.
	Authority []byte `json:"authority,omitempty"`
	// Seeds are the masters, for when the view is lost.
	Seeds []catalog.Node `json:"seeds"`
}

func (m member) info() Info {
	return Info{Cluster: m.Cluster, Name: string(m.Node.Name), Roles: m.Node.Roles(), Addr: m.Node.Addr}
}

// An envelope is the form of each JSON file here:
//
//	{"format": 1, "crc32": CRC-32 of the bytes of content, "content": ...}
type envelope struct {
	Format  int             `json:"format"`
	CRC     uint32          `json:"crc32"`
	Content json.RawMessage `json:"content"`
}

const fileFormat = 1

var errDamaged = errors.New("it is damaged")

// A directory is a data directory that this process has locked.
type directory struct {
	path string
	lock *flock.Flock
}

func openDirectory(path string) (*directory, error) {
	if path == "" {
		return nil, errors.New("a node needs a data directory")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// A worker of another user must be able to pass through to its own folder.
	if err := os.MkdirAll(path, 0o711); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	d := &directory{path, flock.New(filepath.Join(path, lockFile))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("a node is already running in %s; stop it first, or use another directory", path)
	}
	return d, nil
}

func (d *directory) close() { _ = d.lock.Unlock() } // The lock ends with the process anyway.

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

func (d *directory) write(name string, data []byte, mode fs.FileMode) error {
	if err := renameio.WriteFile(d.file(name), data, mode, renameio.WithTempDir(d.path), renameio.WithStaticPermissions(mode)); err != nil {
		return err
	}
	if err := disk.SyncDir(d.path); err != nil {
		return err
	}
	fault.Synced(d.file(name))
	return nil
}

// mendIdentity replaces a damaged member file or credentials with their spares, and
// otherwise brings the spares up to date. What it cannot mend, loading reports.
func (d *directory) mendIdentity(log *slog.Logger) {
	d.mend(memberFile, log, func(path string) error {
		_, err := load[member](path)
		return err
	})
	d.mend(credentialsFile, log, func(path string) error {
		_, err := pki.Load(path)
		return err
	})
}

func (d *directory) mend(name string, log *slog.Logger, check func(path string) error) {
	from, to := name, name+spareSuffix
	if err := check(d.file(name)); err != nil {
		// Deleting the member file is how an operator gives up an identity.
		if name == memberFile && !errors.Is(err, errDamaged) || check(d.file(to)) != nil {
			return
		}
		log.Error("a file is damaged, and is replaced by its spare copy", "cause", err)
		from, to = to, from
	}
	good, err := os.ReadFile(d.file(from))
	if old, _ := os.ReadFile(d.file(to)); err == nil && !bytes.Equal(good, old) {
		err = d.write(to, good, 0o600)
	}
	if err != nil {
		log.Warn("cannot copy "+from+" to "+to, "error", err)
	}
}

func save[T any](d *directory, name string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data, err := json.Marshal(envelope{fileFormat, crc32.ChecksumIEEE(content), content})
	if err != nil {
		return err
	}
	return d.write(name, data, 0o600)
}

func load[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	var e envelope
	if json.Unmarshal(data, &e) != nil || crc32.ChecksumIEEE(e.Content) != e.CRC || e.Format == 0 {
		return value, fmt.Errorf("read %s: %w", path, errDamaged)
	}
	if e.Format != fileFormat {
		return value, fmt.Errorf("%s has format %d, and this release reads format %d; upgrade it", path, e.Format, fileFormat)
	}
	err = json.Unmarshal(e.Content, &value)
	return value, err
}

func loadMember(dir string) (member, error) {
	m, err := load[member](filepath.Join(dir, memberFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s: %w; found one with `spate cluster init`, or give a join token", dir, ErrNotMember)
	}
	return m, err
}

// Inspect describes the node in dir, running or not, or returns ErrNotMember.
func Inspect(dir string) (Info, error) {
	m, err := loadMember(dir)
	return m.info(), err
}
