package multilang

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// appendValue appends v as JSON. A whole float keeps its point, so that the child
// reads a float.
func appendValue(buf []byte, v topology.Value) []byte {
	start := len(buf)
	buf = batch.AppendJSON(buf, batch.Boxed(v).Unbox())
	if v.Kind() == topology.KindFloat && !bytes.ContainsAny(buf[start:], `.e"`) {
		buf = append(buf, ".0"...)
	}
	return buf
}

// appendTuple appends the message that gives a bolt a tuple.
func appendTuple(buf []byte, id tupleID, t *topology.Tuple) []byte {
	buf = strconv.AppendInt(append(buf, `{"id":"`...), int64(id), 10)
	buf = appendValue(append(buf, `","comp":`...), topology.String(t.Component()))
	buf = appendValue(append(buf, `,"stream":`...), topology.String(t.Stream()))
	buf = strconv.AppendInt(append(buf, `,"task":`...), int64(t.Sender()), 10)
	buf = append(buf, `,"tuple":[`...)
	for v := range t.Values() {
		buf = append(appendValue(buf, v), ',')
	}
	return append(bytes.TrimSuffix(buf, []byte(",")), "]}"+terminator...)
}

// Ticks and heartbeats have negative ids, which a child may settle or anchor to
// with no effect.
const heartbeatMessage = `{"id":"-1","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}` + terminator

func appendTick(buf []byte, n int64, seconds float64) []byte {
	return fmt.Appendf(buf, `{"id":"%d","comp":"__system","stream":"__tick","task":-1,"tuple":[%g]}`+terminator, -1-n, seconds)
}

func appendTaskIDs(buf []byte, tasks []topology.TaskID) []byte {
	buf = append(buf, '[')
	for _, task := range tasks {
		buf = append(strconv.AppendInt(buf, int64(task), 10), ',')
	}
	return append(bytes.TrimSuffix(buf, []byte(",")), "]"+terminator...)
}

// appendCommand appends a command for a spout. id is JSON, which is put on one line.
func appendCommand(buf []byte, command, id string) []byte {
	buf = append(append(append(buf, `{"command":"`...), command...), `","id":`...)
	return append(append(buf, strings.ReplaceAll(id, "\n", " ")...), "}"+terminator...)
}
