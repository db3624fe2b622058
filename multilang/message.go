package multilang

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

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
	case '0':
		var raw string
		if raw, err = d.raw(); err == nil {
			v, err = batch.ParseNumber(raw)
		}
	default:
		v, err = batch.ReadJSON(&d.json)
	}
	return topology.Value(batch.Box(v)), err
}
