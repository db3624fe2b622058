package batch

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"math/rand/v2"

	"github.com/spate-stream/spate/internal/meta"
)

// MaxTuple bounds the encoded values of one tuple: 8 MiB of content, and room
// for what describes it.
const MaxTuple = 8<<20 + 64<<10

// ErrDamaged means that bytes are not what this package wrote.
var ErrDamaged = errors.New("damaged batch")

// A Root names one try at processing one record of a spout task.
type Root struct {
	// Spout is 0 in the root of an untracked tuple.
	Spout  meta.TaskID
	Try    Try
	Offset meta.Offset
}

// A Try tells the replays of a record apart, also across restarts of its spout.
type Try uint64

// NewTry returns the nth try within a spout's incarnation. A suspect record is
// one on which a bolt has failed before.
func NewTry(incarnation meta.Generation, n uint32, suspect bool) Try {
	try := Try(incarnation)<<33 | Try(n)<<1
	if suspect {
		try |= 1
	}
	return try
}

// Suspect reports whether a bolt failed on an earlier try.
func (t Try) Suspect() bool { return t&1 == 1 }

// Anchors are what a tuple inherits: the distinct roots of the trees that it is
// in, and its event time. Most tuples have one root or none, and need no slice.
type Anchors struct {
	Root
	More []Root
	Time meta.Time
}

// Tracked reports whether there is any root.
func (a *Anchors) Tracked() bool { return a.Spout != 0 }

// Set makes a like from. It goes field by field, since one wide copy would stall on
// the narrow stores that have just made from.
func (a *Anchors) Set(from *Anchors) {
	a.Spout, a.Try, a.Offset, a.Time = from.Spout, from.Try, from.Offset, from.Time
	if a.More != nil || from.More != nil {
		a.More = from.More
	}
}

// A batch's body is a run of tuples, each its stream's number of values. Before
// a tuple there may be items that set the time and then the roots from there on,
// which are none at first:
//
//	0xdf       the last time changed by a varint
//	0xe0-0xfd  the last root with its offset raised by 1 to 30
//	0xfe       the last root with its offset changed by a varint
//	0xff       uvarint count, and each root's uvarint spout, try and offset
//
// Edge ids are not sent: both ends derive them from the batch's seed.
const (
	tagEventTime = 0xdf
	tagNearRoot  = 0xe0
	tagFarRoot   = 0xfe
	tagRoots     = 0xff
)

// nextEdge steps a seed and returns an edge id. The multiplication keeps the ids
// of a batch from cancelling under XOR, as a plain counter's would.
func nextEdge(seed *uint64) uint64 {
	*seed += 0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(*seed, *seed^0xd1342543de82ef95)
	return hi ^ lo
}

// A Builder collects tuples into a batch. Reset it before first use.
type Builder struct {
	// Seed and Body are the batch so far. Body is reused after Reset.
	Seed uint64
	Body []byte

	edge uint64
	last Root
	time meta.Time
}

// Reset starts a new batch.
func (b *Builder) Reset() {
	if cap(b.Body) > 1<<20 {
		b.Body = nil // Do not hold on to the room that one huge tuple took.
	}
	seed := rand.Uint64()
	*b = Builder{Seed: seed, Body: b.Body[:0], edge: seed}
}

// Anchor sets the anchors of the tuples that are added next.
func (b *Builder) Anchor(a *Anchors) {
	if a.Time != b.time {
		b.Body, b.time = binary.AppendVarint(append(b.Body, tagEventTime), int64(a.Time-b.time)), a.Time
	}
	delta := int64(a.Offset - b.last.Offset)
	switch {
	case !a.Tracked():
		b.Body = append(b.Body, tagRoots, 0)
	case a.Spout != b.last.Spout || a.Try != b.last.Try || len(a.More) > 0:
		b.Body = binary.AppendUvarint(append(b.Body, tagRoots), uint64(1+len(a.More)))
		b.Body = appendRoot(b.Body, a.Root)
		for _, root := range a.More {
			b.Body = appendRoot(b.Body, root)
		}
	case delta > 0 && delta <= tagFarRoot-tagNearRoot:
		b.Body = append(b.Body, tagNearRoot+byte(delta-1))
	default:
		b.Body = binary.AppendVarint(append(b.Body, tagFarRoot), delta)
	}
	b.last.Spout, b.last.Try, b.last.Offset = a.Spout, a.Try, a.Offset // As in Anchors.Set.
}

// Add appends a tuple's encoded values, and returns its edge id.
func (b *Builder) Add(values []byte) uint64 {
	b.Body = append(b.Body, values...)
	return nextEdge(&b.edge)
}

// AddShort is Add for a tuple that is one short key. Body must have room for 16 more bytes.
func (b *Builder) AddShort(key Short) uint64 {
	n := len(b.Body)
	room := b.Body[n : n+16]
	binary.LittleEndian.PutUint64(room, key.Low)
	binary.LittleEndian.PutUint64(room[8:], key.High)
	b.Body = b.Body[:n+int(key.High>>56)]
	return nextEdge(&b.edge)
}

func appendRoot(buf []byte, r Root) []byte {
	return appendUvarints(buf, uint64(r.Spout), uint64(r.Try), uint64(r.Offset))
}

// A Reader steps through the tuples of a batch.
type Reader struct {
	// Values, Edge and Anchors describe the current tuple. They stay valid after
	// the next one is read.
	Values  string
	Edge    uint64
	Anchors Anchors
	// Moved means that Anchors may differ from the previous tuple's.
	Moved bool

	rest  string
	arity int
	seed  uint64
}

// NewReader reads a body whose tuples have arity values, which is at least 1.
func NewReader(body string, seed uint64, arity int) Reader {
	return Reader{rest: body, seed: seed, arity: arity}
}

// Next moves to the next tuple. It returns false at the end or at damage.
func (r *Reader) Next() bool {
	if r.rest == "" {
		return false
	}
	s := r.rest
	if r.Moved = s[0] >= tagEventTime; r.Moved {
		s = r.readAnchors(s)
	}
	end := 0
	if r.arity == 1 && s != "" {
		end = int(sizes[s[0]])
	}
	if end == 0 || end > len(s) {
		if end = span(s, r.arity); end == 0 {
			return false
		}
	}
	r.Values, r.rest, r.Edge = s[:end], s[end:], nextEdge(&r.seed)
	return true
}

// Rest returns what follows the current tuple.
func (r *Reader) Rest() string { return r.rest }

// Err says whether Next, having returned false, stopped at damage.
func (r *Reader) Err() error {
	if r.rest != "" {
		return ErrDamaged
	}
	return nil
}

// readAnchors returns what follows the items, or nothing if they are damaged.
func (r *Reader) readAnchors(s string) string {
	if s[0] == tagEventTime {
		delta, n := uvarint(s[1:])
		r.Anchors.Time += meta.Time(unzigzag(delta))
		if s = s[1+n:]; n == 0 || s == "" || s[0] < tagNearRoot {
			return ""
		}
	}
	r.Anchors.More = nil
	if s[0] < tagFarRoot {
		r.Anchors.Offset += meta.Offset(s[0]-tagNearRoot) + 1
		return s[1:]
	}
	d := decoder[string]{rest: s[1:]}
	if s[0] == tagFarRoot {
		r.Anchors.Offset += meta.Offset(unzigzag(d.uvarint()))
		return d.rest
	}
	r.Anchors.Root = Root{}
	for i, n := uint64(0), d.uvarint(); i < n && !d.failed; i++ {
		if i == 0 {
			r.Anchors.Root = d.root()
		} else {
			r.Anchors.More = append(r.Anchors.More, d.root())
		}
	}
	return d.rest
}
