package depot

import (
	"context"
	"maps"
	"time"

	"github.com/spate-stream/spate/internal/blob"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/uplink"
)

const (
	tendInterval = time.Second
	// A blob that Raft does not refer to is kept this long after it was stored.
	// One that is asked for again is stored anew, unless it is younger than renewAfter.
	keepUnused, renewAfter = 15 * time.Minute, 5 * time.Minute
	// Dead letters that were purged, merged or redriven go sooner, but a listing
	// that is under way gets this long to read them.
	keepDropped = 30 * time.Second
	// Each blob is checked against its hash once in this time.
	scrubInterval = time.Hour
)

// Stocked reports whether a master has been through all the blobs that it should
// have, and fetched those that it could.
func (d *Depot) Stocked() bool { return d.stocked.Load() }

// Tend repairs and sweeps the depot until ctx ends.
func (d *Depot) Tend(ctx context.Context) {
	if d.link.View.AwaitLive(ctx) != nil {
		return
	}
	// What the vault held before a restart, it must hold as of the latest checkpoint.
	for d.master {
		if _, err := d.link.Read(ctx, true); err == nil {
			break
		} else if !uplink.Pause(ctx, tendInterval/10) {
			return
		}
	}
	sweeper := sweeper{ledSince: time.Now()}
	scrubbed := make(map[meta.Hash]time.Time)
	for {
		state := d.link.View.State()
		wanted := state.Blobs()
		held, err := d.store.List()
		if err != nil {
			d.log.Error("cannot list the blobs", "error", err)
		}
		if d.master {
			d.repair(ctx, wanted, held, scrubbed)
			d.tendState(ctx)
			d.stocked.Store(true)
			maps.Copy(wanted, state.Holds.Pinned())
		} else {
			clear(wanted)
		}
		for _, info := range sweeper.unwanted(time.Now(), d.link.Leader() != "", wanted, held) {
			if now, err := d.store.Stat(info.Hash); err == nil && now.Stored.Equal(info.Stored) {
				delete(scrubbed, info.Hash)
				if err := d.store.Remove(info.Hash); err != nil {
					d.log.Error("cannot delete a blob", "error", err)
				}
			}
		}
		if !uplink.Tick(ctx, tendInterval) {
			return
		}
	}
}

// repair fetches the blobs that are missing, and checks one of the others.
func (d *Depot) repair(ctx context.Context, wanted map[meta.Hash]catalog.BlobKind, held []blob.Info, scrubbed map[meta.Hash]time.Time) {
	have := make(map[meta.Hash]bool, len(held))
	checked := false
	for _, info := range held {
		have[info.Hash] = true
		if !checked && time.Since(scrubbed[info.Hash]) > scrubInterval {
			checked, scrubbed[info.Hash] = true, time.Now()
			file, err := d.local(info.Hash)
			if have[info.Hash] = err == nil; err == nil {
				file.Close()
			}
		}
	}
	for hash := range wanted {
		if have[hash] {
			continue
		}
		if err := d.pull(ctx, nodeapi.BlobOffer{Hash: hash}); err != nil && ctx.Err() == nil {
			d.log.Warn("cannot copy a blob from the other masters", "error", err)
		}
	}
}

// A sweeper decides which blobs to delete.
type sweeper struct {
	// ledSince is when there was last no leader. Until there is one, a command
	// that refers to a blob may be waiting, so that time does not count.
	ledSince time.Time
	// letters says when each file of dead letters was last wanted.
	letters map[meta.Hash]time.Time
}

func (s *sweeper) unwanted(now time.Time, led bool, wanted map[meta.Hash]catalog.BlobKind, held []blob.Info) []blob.Info {
	if !led {
		s.ledSince = now
		return nil
	}
	var unwanted []blob.Info
	letters := make(map[meta.Hash]time.Time)
	for _, info := range held {
		lastWanted, wasLetters := s.letters[info.Hash]
		switch {
		case wanted[info.Hash] == catalog.LetterBlob:
			letters[info.Hash] = now
		case wanted[info.Hash] == catalog.CodeBlob:
		case wasLetters && !info.Stored.After(lastWanted):
			letters[info.Hash] = lastWanted
			if now.Sub(lastWanted) > keepDropped {
				unwanted = append(unwanted, info)
			}
		case min(now.Sub(info.Stored), now.Sub(s.ledSince)) > keepUnused:
			unwanted = append(unwanted, info)
		}
	}
	s.letters = letters
	return unwanted
}
