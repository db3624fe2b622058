// Package statefile writes, merges and queries the files of managed state. It
// does no I/O of its own.
package statefile

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statecodec"
)

// A file holds at most one block for each shard, in order. Numbers of fixed size
// are little-endian, and checksums are CRC-32C.
//
//	blocks   each a run of records
//	index    for each block: shard (2 bytes), length (4), checksum (4)
//	header   JSON
//	nonce    8 random bytes, so that no two files have the same hash
//	trailer  count of blocks (4), length of the header (4), checksum from the
//	         index up to here (4), "SPST", version (1)
const (
	magic       = "SPST"
	version     = 1
	indexEntry  = 10
	nonceSize   = 8
	trailerSize = 12 + len(magic) + 1
	// tailGuess is enough of a file's end to hold a full index and most headers.
	tailGuess = 16 << 10
)

// ErrDamaged means that a file is not what this package wrote.
var ErrDamaged = errors.New("damaged state file")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Read returns exactly length bytes of a file, from offset.
type Read func(ctx context.Context, file meta.Hash, offset, length int64) ([]byte, error)

// Put stores a file.
type Put func(ctx context.Context, data []byte) (meta.Hash, error)

// A Header says what a file's records mean.
type Header struct {
	// Key names the fields of a key.
	Key []string `json:"key,omitempty"`
	// Value describes a record's value.
	Value statecodec.Shape `json:"value,omitzero"`
	// View names the fields of the rows that queries show, if not the value's.
	View []string `json:"view,omitempty"`

	// Held marks a file of output that waits to be published, and SinkState is the
	// sink's own state after it. Tasks is how many the sink had.
	Held      bool   `json:"held,omitempty"`
	SinkState []byte `json:"sink_state,omitempty"`
	Tasks     int    `json:"tasks,omitempty"`
}

// Same reports whether records mean the same under both headers.
func (h Header) Same(g Header) bool {
	return slices.Equal(h.Key, g.Key) && h.Value.Equal(g.Value) && slices.Equal(h.View, g.View) && h.Held == g.Held
}

type block struct {
	shard          grouping.Shard
	offset, length int64
	sum            uint32
}

// A File is a stored file with its header and index. It does not change.
type File struct {
	meta.StateFile
	Header
	// blocks are those of the shards for which the file counts.
	blocks []block
}

// Bytes returns the size of the records that count.
func (f *File) Bytes() int64 { return span(f.blocks) }

func span(blocks []block) int64 {
	if len(blocks) == 0 {
		return 0
	}
	last := blocks[len(blocks)-1]
	return last.offset + last.length - blocks[0].offset
}

// within returns the blocks of some shards.
func within(blocks []block, shards meta.Shards) []block {
	find := func(shard grouping.Shard) int {
		i, _ := slices.BinarySearchFunc(blocks, shard, func(b block, s grouping.Shard) int { return int(b.shard) - int(s) })
		return i
	}
	low := find(shards.Low)
	return blocks[low:max(low, find(shards.High))]
}

// Names returns files as a checkpoint names them.
func Names(files []*File) []meta.StateFile {
	names := make([]meta.StateFile, len(files))
	for i, f := range files {
		names[i] = f.StateFile
	}
	return names
}

// Write stores a file of one shard's records, which may be none, and takes over their bytes.
func Write(ctx context.Context, put Put, header Header, shard grouping.Shard, records []byte) (*File, error) {
	var blocks []block
	if len(records) > 0 {
		blocks = []block{{shard: shard, length: int64(len(records))}}
	}
	return write(ctx, put, header, meta.Shards{Low: shard, High: shard + 1}, blocks, records)
}

func write(ctx context.Context, put Put, header Header, shards meta.Shards, blocks []block, data []byte) (*File, error) {
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	le, footer := binary.LittleEndian, len(data)
	for i := range blocks {
		b := &blocks[i]
		b.sum = crc32.Checksum(data[b.offset:][:b.length], castagnoli)
		data = le.AppendUint32(le.AppendUint32(le.AppendUint16(data, uint16(b.shard)), uint32(b.length)), b.sum)
	}
	var nonce [nonceSize]byte
	rand.Read(nonce[:])
	data = append(append(data, text...), nonce[:]...)
	data = le.AppendUint32(le.AppendUint32(data, uint32(len(blocks))), uint32(len(text)))
	data = le.AppendUint32(data, crc32.Checksum(data[footer:], castagnoli))
	data = append(append(data, magic...), version)
	hash, err := put(ctx, data)
	if err != nil {
		return nil, fmt.Errorf("store a state file: %w", err)
	}
	return &File{StateFile: meta.StateFile{Hash: hash, Size: int64(len(data)), Shards: shards}, Header: header, blocks: blocks}, nil
}

func (read Read) part(ctx context.Context, file meta.Hash, offset, length int64) ([]byte, error) {
	data, err := read(ctx, file, offset, length)
	if err == nil && int64(len(data)) != length {
		return nil, ErrDamaged
	}
	return data, err
}

// Open reads the headers and indexes of files.
func Open(ctx context.Context, read Read, names []meta.StateFile) ([]*File, error) {
	files := make([]*File, len(names))
	for i, name := range names {
		files[i] = &File{StateFile: name}
		if err := files[i].open(ctx, read); err != nil {
			return nil, files[i].wrap(err)
		}
	}
	return files, nil
}

func (f *File) wrap(err error) error { return fmt.Errorf("read the state file %.12s: %w", f.Hash, err) }

func (f *File) open(ctx context.Context, read Read) error {
	if f.Size < int64(trailerSize) {
		return ErrDamaged
	}
	tail, err := read.part(ctx, f.Hash, max(0, f.Size-tailGuess), min(f.Size, tailGuess))
	if err != nil {
		return err
	}
	le, trailer := binary.LittleEndian, tail[len(tail)-trailerSize:]
	if string(trailer[12:trailerSize-1]) != magic {
		return ErrDamaged
	}
	if v := trailer[trailerSize-1]; v != version {
		return fmt.Errorf("it has format %d, and this release reads format %d", v, version)
	}
	indexSize, headerSize := int64(le.Uint32(trailer))*indexEntry, int64(le.Uint32(trailer[4:]))
	footerSize := indexSize + headerSize + nonceSize + int64(trailerSize)
	if footerSize > f.Size {
		return ErrDamaged
	}
	if footerSize > int64(len(tail)) {
		if tail, err = read.part(ctx, f.Hash, f.Size-footerSize, footerSize); err != nil {
			return err
		}
	}
	footer := tail[int64(len(tail))-footerSize : len(tail)-trailerSize+8]
	if crc32.Checksum(footer, castagnoli) != le.Uint32(trailer[8:]) ||
		json.Unmarshal(footer[indexSize:][:headerSize], &f.Header) != nil || f.Value.Check() != nil {
		return ErrDamaged
	}
	var blocks []block
	var offset int64
	for entry := range slices.Chunk(footer[:indexSize], indexEntry) {
		b := block{shard: grouping.Shard(le.Uint16(entry)), offset: offset, length: int64(le.Uint32(entry[2:])), sum: le.Uint32(entry[6:])}
		if b.length == 0 || b.shard >= grouping.Shards || len(blocks) > 0 && b.shard <= blocks[len(blocks)-1].shard {
			return ErrDamaged
		}
		blocks, offset = append(blocks, b), offset+b.length
	}
	if offset != f.Size-footerSize {
		return ErrDamaged
	}
	f.blocks = within(blocks, f.Shards)
	return nil
}
