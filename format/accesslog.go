package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/format/timestamp"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Common is the Common Log Format of web servers. Its fields are client, ident,
// user, time, method, path, protocol, status and bytes. A dash is null, but 0 in
// bytes. Anything after the last field is ignored.
type Common struct{}

// Combined is Common with two more fields, referrer and agent.
type Combined struct{}

// The places of the fields in accessFields.
const (
	accessClient = iota
	accessIdent
	accessUser
	accessTime
	accessMethod
	accessPath
	accessProtocol
	accessStatus
	accessBytes
	accessReferrer
	accessAgent
)

var accessFields = [...]string{"client", "ident", "user", "time", "method", "path", "protocol", "status", "bytes", "referrer", "agent"}

// Fields implements Format.
func (Common) Fields() []string { return slices.Clone(accessFields[:accessReferrer]) }

// Fields implements Format.
func (Combined) Fields() []string { return slices.Clone(accessFields[:]) }

// NewParser implements Format.
func (f Common) NewParser(fields []string) (Parser, error) { return newAccessParser(f, fields), nil }

// NewParser implements Format.
func (f Combined) NewParser(fields []string) (Parser, error) { return newAccessParser(f, fields), nil }

type accessParser struct {
	*Picker
	// places has the place of each field that the format has.
	places []int
}

func newAccessParser(f Format, fields []string) *accessParser {
	p := &accessParser{Picker: NewPicker(fields)}
	for _, name := range f.Fields() {
		p.places = append(p.places, p.place(name))
	}
	return p
}

// Split ends a line at a lone CR too, lest all later ones be ignored as extra fields.
func (*accessParser) Split(text string, final bool) int { return lineLength(text, final) }

func (p *accessParser) Parse(record string, values []topology.Value) error {
	if record = strings.TrimSpace(record); record == "" {
		return ErrSkip
	}
	p.Start(values)
	rest, err := p.origin(record)
	if err != nil {
		return err
	}
	request, rest, ok := cutQuoted(rest)
	if !ok {
		return errors.New("the request is not between quotes; the line may be cut short")
	}
	p.request(request)
	for _, field := range []int{accessStatus, accessBytes} {
		var text string
		text, rest, _ = strings.Cut(strings.TrimLeft(rest, " "), " ")
		if field == accessBytes && text == "-" {
			text = "0"
		}
		v := infer(text)
		if v.Kind != batch.Int {
			return fmt.Errorf("%s is %.20q, not a number", accessFields[field], text)
		}
		p.set(field, v)
	}
	for field := accessReferrer; field < len(p.places); field++ {
		var text string
		if rest = strings.TrimLeft(rest, " "); rest == "" {
			return fmt.Errorf("the line has no %s; it is cut short, or has the format common", accessFields[field])
		}
		if text, rest, ok = cutQuoted(rest); !ok {
			return fmt.Errorf("the %s is not between quotes; the line may be cut short", accessFields[field])
		}
		p.setText(field, text)
	}
	p.Finish()
	return nil
}

// origin reads who asked and when, and returns the rest of the record.
func (p *accessParser) origin(record string) (string, error) {
	client, rest, _ := strings.Cut(record, " ")
	ident, rest, _ := strings.Cut(rest, " ")
	user, rest, _ := strings.Cut(rest, " [")
	when, rest, ok := strings.Cut(rest, "] ")
	if !ok {
		return "", errors.New("the line does not start as in an access log: client, ident, user and [time]")
	}
	t, err := timestamp.Parse(when)
	p.setText(accessClient, client)
	p.setText(accessIdent, ident)
	p.setText(accessUser, user)
	p.set(accessTime, batch.TimeValue(t))
	return rest, err
}

// request splits a request line. One that is no HTTP at all is kept as the path.
func (p *accessParser) request(line string) {
	method, path, ok := strings.Cut(line, " ")
	if !ok {
		method, path = "-", line
	}
	protocol := "-"
	if i := strings.LastIndexByte(path, ' '); i >= 0 && strings.HasPrefix(path[i+1:], "HTTP/") {
		path, protocol = path[:i], path[i+1:]
	}
	p.setText(accessMethod, method)
	p.setText(accessPath, path)
	p.setText(accessProtocol, protocol)
}

func (p *accessParser) set(field int, v batch.Value) { p.put(p.places[field], accessFields[field], v) }

// setText undoes the escapes of quotes and backslashes. Those such as \xe4 stay,
// since the bytes that they stand for need not be text.
func (p *accessParser) setText(field int, text string) {
	switch {
	case p.places[field] == unwanted:
	case text == "-":
		p.set(field, batch.Value{})
	case !strings.Contains(text, `\`):
		p.set(field, batch.StringValue(text))
	default:
		for i := 0; i < len(text); i++ {
			if text[i] == '\\' && i+1 < len(text) && (text[i+1] == '"' || text[i+1] == '\\') {
				i++
			}
			p.scratch = append(p.scratch, text[i])
		}
		p.set(field, batch.StringValue(p.keep(0)))
	}
}
