package keys

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spate-stream/spate/bench/internal/keys/counter"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
)

const (
	drainTimeout = 2 * time.Minute
	// stallLimit is how long the topology may go without completing a record.
	stallLimit = time.Minute
)

// A run is the counter on a cluster of its own.
type run struct {
	cluster       *rig.Cluster
	program, name string
	cfg           counter.Config
	workers       int

	beatFile *os.File
	unread   []byte
	beats    []counter.Beat
}

// start submits the counter, and returns once every task counts.
func (r *run) start(ctx context.Context, workers int, cfg counter.Config) error {
	r.workers, r.cfg = workers, cfg
	r.cfg.Beats = r.beatFile.Name()
	if err := r.submit(ctx); err != nil {
		return err
	}
	_, err := r.awaitFlow(ctx, func(counter.Beat) bool { return true })
	return err
}

func (r *run) submit(ctx context.Context) error {
	arg, err := json.Marshal(r.cfg)
	if err != nil {
		return err
	}
	submission, err := r.cluster.Upload(ctx, r.program, r.workers, string(arg))
	if err != nil {
		return err
	}
	r.name = submission.Name
	_, err = r.cluster.API.Submit(ctx, submission)
	return err
}

func (r *run) readBeats() error {
	data, err := io.ReadAll(r.beatFile)
	r.unread = append(r.unread, data...)
	for err == nil {
		line, rest, whole := bytes.Cut(r.unread, []byte("\n"))
		if !whole {
			break
		}
		var b counter.Beat
		err = json.Unmarshal(line, &b)
		r.unread, r.beats = rest, append(r.beats, b)
	}
	return err
}

// awaitFlow waits until every task has a beat that is fresh, and returns when the last first did.
func (r *run) awaitFlow(ctx context.Context, fresh func(counter.Beat) bool) (last time.Time, err error) {
	seen, next := map[int]bool{}, 0
	waited := rig.Await(ctx, "every task to count", func() bool {
		for err = r.readBeats(); next < len(r.beats); next++ {
			if b := r.beats[next]; fresh(b) && !seen[b.Task] {
				seen[b.Task], last = true, b.At
			}
		}
		return err != nil || len(seen) == r.cfg.Tasks
	})
	return last, errors.Join(waited, err)
}

func (r *run) status(ctx context.Context) (client.TopologyStatus, error) {
	s, err := r.cluster.API.Status(ctx, r.name)
	if err != nil {
		return client.TopologyStatus{}, err
	}
	if len(s.Topologies) != 1 {
		return client.TopologyStatus{}, errors.New("the counter is missing from the status")
	}
	return s.Topologies[0], nil
}

// until calls sample a few times a second, until so many records are completed.
func (r *run) until(ctx context.Context, records uint64, sample func(client.TopologyStatus) error) error {
	for completed, moved := uint64(0), time.Now(); completed < records; {
		if err := rig.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
		s, err := r.status(ctx)
		if err != nil {
			return err
		}
		if s.Ledger.Completed > completed {
			completed, moved = s.Ledger.Completed, time.Now()
		}
		if time.Since(moved) > stallLimit {
			return fmt.Errorf("no record was completed in %s, after %d", stallLimit, completed)
		}
		if err := sample(s); err != nil {
			return err
		}
	}
	return nil
}

// verify stops the spout, and compares every key's count with the records that had that key.
func (r *run) verify(ctx context.Context) error {
	outcome, err := r.cluster.API.Deactivate(ctx, r.name, drainTimeout)
	if err != nil || len(outcome.Pending) > 0 {
		return errors.Join(err, fmt.Errorf("the counter did not drain: %q", outcome.Pending))
	}
	s, err := r.status(ctx)
	if err != nil {
		return err
	}
	records, keys := s.Ledger.Accepted, r.cfg.Keys
	seen, rows := make([]bool, min(records, keys)), 0
	_, err = r.cluster.API.Query(ctx, r.name, counter.Bolt, client.Query{}, func(object json.RawMessage) error {
		var row struct {
			Key   string
			Value uint64
		}
		if err := json.Unmarshal(object, &row); err != nil {
			return err
		}
		key, err := strconv.ParseUint(strings.TrimPrefix(row.Key, counter.KeyPrefix), 10, 64)
		if err != nil || key >= uint64(len(seen)) || seen[key] || row.Value != (records-key+keys-1)/keys {
			return fmt.Errorf("after %d records of %d keys, the state has %s", records, keys, object)
		}
		seen[key] = true
		rows++
		return nil
	})
	if err == nil && rows != len(seen) {
		return fmt.Errorf("the state has %d keys, and should have %d", rows, len(seen))
	}
	return err
}

// resident returns the memory of the topology's workers.
func resident(ctx context.Context, s client.TopologyStatus) (total uint64, err error) {
	for _, w := range s.Workers {
		output, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(w.PID)).Output()
		if err != nil {
			return 0, fmt.Errorf("ask ps for the memory of worker %d: %w", w.Slot, err)
		}
		kib, err := strconv.ParseUint(string(bytes.TrimSpace(output)), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("read the output of ps: %w", err)
		}
		total += kib << 10
	}
	return total, nil
}

// disk returns the bytes in all the nodes' folders.
func (r *run) disk() (total uint64, err error) {
	for _, n := range r.cluster.Nodes() {
		err = errors.Join(err, filepath.Walk(r.cluster.NodeDir(n.Name), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				total += uint64(info.Size())
			}
			if errors.Is(err, fs.ErrNotExist) { // It has just been removed.
				return nil
			}
			return err
		}))
	}
	return total, err
}
