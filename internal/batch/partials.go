package batch

import "encoding/binary"

// A batch that was combined starts with a batch of partial results, whose tuples
// have other fields:
//
//	0xde, seed (8), uvarint length, body
const tagPartials = 0xde

// AppendPartials starts a body with a batch of partial results.
func AppendPartials(buf []byte, partials *Builder) []byte {
	return appendCounted(binary.LittleEndian.AppendUint64(append(buf, tagPartials), partials.Seed), partials.Body)
}

// CutPartials returns the partial results with which a body starts, if any, and the
// rest of it. A damaged body is all rest, at which a Reader stops.
func CutPartials(body string) (partials string, seed uint64, rest string) {
	if body == "" || body[0] != tagPartials {
		return "", 0, body
	}
	d := decoder[string]{rest: body[1:]}
	if seed, partials = d.uint64(), d.counted(); d.failed {
		return "", 0, body
	}
	return partials, seed, d.rest
}
