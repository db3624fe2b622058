package multilang

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Each way, a message is one JSON value and then a line that says "end":
//
//	{"command": "emit", "anchors": ["17"], "tuple": ["word"]}
//	end
//
// A child's is an object, which may span lines, and they may end in CRLF. The
// format is Storm's, and has no version.
const terminator = "\nend\n"

// MaxMessage bounds a message from a child, in bytes. It has room for the largest
// tuple with every character escaped.
const MaxMessage = 64 << 20

const readSize = 64 << 10

// A framer cuts a child's output into messages.
type framer struct {
	r io.Reader
	// buf holds what follows the last whole message.
	buf []byte
	// searched is how much of buf is known not to begin a terminator.
	searched int
}

// read reads once, and returns the messages that are now whole, for cutMessage.
// They share one allocation.
func (f *framer) read() (string, error) {
	if len(f.buf) >= MaxMessage {
		return "", fmt.Errorf("sent a message of more than %d MiB", MaxMessage>>20)
	}
	if start := bytes.TrimLeft(f.buf, " \t\r\n"); len(start) > 0 && start[0] != '{' {
		return "", rubbish(string(start[:min(len(start), quoted+1)]))
	}
	f.buf = slices.Grow(f.buf, readSize)
	n, err := f.r.Read(f.buf[len(f.buf) : len(f.buf)+readSize])
	f.buf = f.buf[:len(f.buf)+n]
	end := f.lastEnd()
	whole := string(f.buf[:end])
	if end > 0 {
		if rest := f.buf[end:]; cap(f.buf) > 16*readSize {
			f.buf = bytes.Clone(rest)
		} else {
			f.buf = f.buf[:copy(f.buf, rest)]
		}
	}
	f.searched = max(0, len(f.buf)-len("\nend\r"))
	return whole, err
}

// lastEnd returns where the last terminator in buf ends, or 0.
func (f *framer) lastEnd() int {
	for fresh := f.buf[f.searched:]; ; {
		i := bytes.LastIndex(fresh, []byte("\nend"))
		if i < 0 {
			return 0
		}
		if n := terminatorSize(f.buf[f.searched+i:]); n > 0 {
			return f.searched + i + n
		}
		fresh = fresh[:i]
	}
}

// terminatorSize returns the length of the terminator with which s starts, or 0.
func terminatorSize[S string | []byte](s S) int {
	for _, t := range [...]string{terminator, "\nend\r\n"} {
		if len(s) >= len(t) && string(s[:len(t)]) == t {
			return len(t)
		}
	}
	return 0
}

// cutMessage returns the text of the first message, and what follows it.
func cutMessage(s string) (text, rest string) {
	for at := 0; ; at++ {
		i := strings.Index(s[at:], "\nend")
		if i < 0 {
			return s, ""
		}
		at += i
		if n := terminatorSize(s[at:]); n > 0 {
			return s[:at], s[at+n:]
		}
	}
}

// quoted is how many characters of a bad message an error shows.
const quoted = 200

func rubbish(text string) error {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Errorf("printed %.*q on stdout, which is only for messages; print to stderr", quoted, line)
}

// A message is anything that a child sends. It is valid until the next is decoded,
// though its strings and values may be kept.
type message struct {
	command string
	// hasPID marks the answer to the handshake.
	hasPID bool
	// id is JSON, and is empty if it was absent or null.
	id          string
	stream      string
	task        topology.TaskID
	needTaskIDs bool
	anchors     []string
	tuple       []topology.Value
	// text is the key "msg".
	text          string
	level, params topology.Value
	name          string
	// size is the length of the whole text.
	size int
}

// wantsReply reports whether an emit must be answered with task ids.
func (m *message) wantsReply() bool { return m.needTaskIDs && m.task == 0 }

// A decoder allocates nothing for a message of scalars and unescaped strings.
type decoder struct {
	message
	json   jsontext.Decoder
	reader strings.Reader
	source string
}

func (d *decoder) decode(text string) (*message, error) {
	if start := strings.TrimLeft(text, " \t\r\n"); !strings.HasPrefix(start, "{") {
		return nil, rubbish(start)
	}
	clear(d.anchors)
	clear(d.tuple)
	d.message = message{size: len(text), stream: topology.DefaultStream, needTaskIDs: true, anchors: d.anchors[:0], tuple: d.tuple[:0]}
	d.source = text
	d.reader.Reset(text)
	d.json.Reset(&d.reader, jsontext.AllowInvalidUTF8(true))
	if err := d.object(); err != nil {
		return nil, fmt.Errorf("sent the bad message %.*q: %w", quoted, text, err)
	}
	return &d.message, nil
}

func (d *decoder) object() error {
	if _, err := d.json.ReadToken(); err != nil {
		return err
	}
	for d.json.PeekKind() != '}' {
		key, err := d.str()
		if err != nil {
			return err
		}
		if err := d.member(key); err != nil {
			return fmt.Errorf("%.40s: %w", key, err)
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return err
	}
	if strings.TrimSpace(d.source[d.json.InputOffset():]) != "" {
		return errors.New(`the line "end" must follow each object`)
	}
	if d.command == "" && !d.hasPID {
		return errors.New("it has no command")
	}
	return nil
}

func (d *decoder) member(key string) (err error) {
	if d.json.PeekKind() == 'n' {
		return d.json.SkipValue()
	}
	var v topology.Value
	switch key {
	case "command":
		d.command, err = d.str()
	case "id":
		d.id, err = d.raw()
	case "stream":
		d.stream, err = d.str()
	case "name":
		d.name, err = d.str()
	case "anchors":
		if d.json.PeekKind() != '[' {
			return d.anchor()
		}
		return d.list(d.anchor)
	case "tuple":
		return d.list(d.field)
	case "task":
		var raw string
		if raw, err = d.raw(); err == nil {
			task, err := strconv.ParseInt(raw, 10, 32)
			if d.task = topology.TaskID(task); err != nil || task < 0 {
				return errors.New("not a task's id")
			}
		}
	case "need_task_ids":
		kind := d.json.PeekKind()
		if d.needTaskIDs = kind == 't'; kind != 't' && kind != 'f' {
			return errors.New("not true or false")
		}
		err = d.json.SkipValue()
	case "msg":
		v, err = d.value()
		d.text = v.String()
	case "level":
		d.level, err = d.value()
	case "params":
		d.params, err = d.value()
	default:
		d.hasPID = d.hasPID || key == "pid"
		err = d.json.SkipValue()
	}
	return err
}

func (d *decoder) list(item func() error) error {
	if token, err := d.json.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '[' {
		return errors.New("not an array")
	}
	for d.json.PeekKind() != ']' {
		if err := item(); err != nil {
			return err
		}
	}
	_, err := d.json.ReadToken()
	return err
}

// maxItems bounds the fields and the anchors of an emit, which take more room
// decoded than as text.
const maxItems = 1 << 20

var errTooMany = fmt.Errorf("more than %d items", maxItems)

func (d *decoder) anchor() error {
	if len(d.anchors) == maxItems {
		return errTooMany
	}
	id, err := d.str()
	d.anchors = append(d.anchors, id)
	return err
}

func (d *decoder) field() error {
	if len(d.tuple) == maxItems {
		return errTooMany
	}
	v, err := d.value()
	d.tuple = append(d.tuple, v)
	return err
}

// raw returns the next value as it stands in the source.
func (d *decoder) raw() (string, error) {
	v, err := d.json.ReadValue()
	if err != nil {
		return "", err
	}
	end := int(d.json.InputOffset())
	return d.source[end-len(v) : end], nil
}

func (d *decoder) str() (string, error) {
	kind := d.json.PeekKind()
	raw, err := d.raw()
	switch {
	case err != nil:
		return "", err
	case kind != '"':
		return "", errors.New("not a string")
	case !strings.Contains(raw, `\`):
		return strings.ToValidUTF8(raw[1:len(raw)-1], "\uFFFD"), nil
	}
	unquoted, _ := jsontext.AppendUnquote(nil, raw) // Bad UTF-8 is an error, but is also replaced.
	return string(unquoted), nil
}

func (d *decoder) value() (topology.Value, error) {
	var v batch.Value
	var err error
	switch d.json.PeekKind() {
	case '"':
		v.Kind = batch.String
		v.Str, err = d.str()
	default:
		v, err = batch.ReadJSON(&d.json)
	}
	return topology.Value(batch.Box(v)), err
}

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
