package kafka

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/zeebo/xxh3"
)

// A task's cursor has an entry for each of its partitions. Numbers are big-endian.
//
//	header  format (1), tasks (4)
//	entry   next offset (8), end of a bounded input (8), XXH3 of the topic's name (8),
//	        XXH3 of its id (8), partition (4)
//
// Entries have a fixed size, so that a record changes the cursor in place.
const (
	cursorFormat = 1
	headerSize   = 1 + 4
	entrySize    = 4*8 + 4
	// MaxPartitions bounds the partitions of one task.
	MaxPartitions = 1500

	endless = math.MaxInt64
)

var errCursor = errors.New("the spout's stored position is damaged, or is not that of a Kafka spout; give the spout another name to start afresh")

type partitionID struct {
	topic uint64
	index int32
}

func idOf(topic string, index int32) partitionID { return partitionID{xxh3.HashString(topic), index} }

// A span is the offsets that are left to emit.
type span struct{ next, end int64 }

// An entry is a span in one topic, and not in another that has taken its name.
type entry struct {
	span
	topicID uint64
}

func appendHeader(b []byte, tasks int) []byte {
	return binary.BigEndian.AppendUint32(append(b, cursorFormat), uint32(tasks))
}

func appendEntry(b []byte, id partitionID, e entry) []byte {
	for _, n := range []uint64{uint64(e.next), uint64(e.end), id.topic, e.topicID} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return binary.BigEndian.AppendUint32(b, uint32(id.index))
}

func putNext(b []byte, next int64) { binary.BigEndian.PutUint64(b, uint64(next)) }

func decodeCursor(b []byte) (tasks int, entries map[partitionID]entry, err error) {
	if len(b) < headerSize || b[0] != cursorFormat || (len(b)-headerSize)%entrySize != 0 {
		return 0, nil, errCursor
	}
	u32, u64 := binary.BigEndian.Uint32, binary.BigEndian.Uint64
	tasks, entries = int(u32(b[1:])), map[partitionID]entry{}
	for b = b[headerSize:]; len(b) > 0; b = b[entrySize:] {
		s := span{int64(u64(b)), int64(u64(b[8:]))}
		if s.next < 0 || s.end < 0 {
			return 0, nil, errCursor
		}
		entries[partitionID{u64(b[16:]), int32(u32(b[32:]))}] = entry{s, u64(b[24:])}
	}
	return tasks, entries, nil
}
