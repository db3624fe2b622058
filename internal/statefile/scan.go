package statefile

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
)

// scanBytes is about how much a scan reads at a time, over all its files.
const scanBytes = 4 << 20

// AllShards is every shard.
var AllShards = meta.Shards{High: grouping.Shards}

type piece struct {
	file    *File
	shard   grouping.Shard
	records string
}

// Scan calls visit with the newest record of each key in some shards, even if that
// is a tombstone, one shard after another. It reads only those shards' blocks, a
// few shards at a time. files are oldest first.
func Scan(ctx context.Context, read Read, files []*File, shards meta.Shards, visit func(grouping.Shard, *File, *Stored) error) error {
	var sizes [grouping.Shards]int64
	for _, f := range files {
		for _, b := range f.blocks {
			sizes[b.shard] += b.length
		}
	}
	seen := map[string]struct{}{}
	for group := (meta.Shards{High: shards.Low}); group.High < shards.High; {
		group.Low = group.High
		for size := int64(0); size < scanBytes && group.High < shards.High; group.High++ {
			size += sizes[group.High]
		}
		pieces, err := load(ctx, read, files, group)
		if err != nil {
			return err
		}
		for i, p := range pieces {
			oldest := i+1 == len(pieces) || pieces[i+1].shard != p.shard
			if err := p.scan(seen, oldest, visit); err != nil {
				return err
			}
			if oldest {
				clear(seen)
			}
		}
	}
	return nil
}

// load reads the blocks of some shards, and returns them by shard and newest first.
func load(ctx context.Context, read Read, files []*File, shards meta.Shards) ([]piece, error) {
	var pieces []piece
	for _, f := range slices.Backward(files) {
		blocks := within(f.blocks, shards)
		if len(blocks) == 0 {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data, err := read.part(ctx, f.Hash, blocks[0].offset, span(blocks))
		if err != nil {
			return nil, f.wrap(err)
		}
		for _, b := range blocks {
			records := data[b.offset-blocks[0].offset:][:b.length]
			if crc32.Checksum(records, castagnoli) != b.sum {
				return nil, f.wrap(ErrDamaged)
			}
			pieces = append(pieces, piece{f, b.shard, string(records)})
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return int(a.shard) - int(b.shard) })
	return pieces, nil
}

// scan visits the records whose keys are not yet seen. Those of a shard's oldest
// block, which are most of them, hide nothing and so need not be noted.
func (p piece) scan(seen map[string]struct{}, oldest bool, visit func(grouping.Shard, *File, *Stored) error) error {
	var record Stored
	for rest := p.records; rest != ""; {
		var ok bool
		if rest, ok = record.cut(rest); !ok {
			return p.file.wrap(ErrDamaged)
		}
		if _, hidden := seen[record.Key]; hidden {
			continue
		}
		if !oldest {
			seen[record.Key] = struct{}{}
		}
		if err := visit(p.shard, p.file, &record); err != nil {
			return err
		}
	}
	return nil
}
