package multilang

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// readAll returns a description of each message, up to the first error.
func readAll(r io.Reader) (messages []string, err error) {
	frames, d := framer{r: r}, new(decoder)
	for {
		whole, err := frames.read()
		for whole != "" {
			var text string
			text, whole = cutMessage(whole)
			m, err := d.decode(text)
			if err != nil {
				return messages, err
			}
			if !json.Valid([]byte(text)) {
				panic("accepted " + text)
			}
			messages = append(messages, fmt.Sprintf("%s id=%s %s/%d reply=%t %v %v %s", m.command, m.id, m.stream, m.task, m.wantsReply(), m.anchors, m.tuple, m.text))
		}
		if err != nil {
			return messages, err
		}
	}
}

var goodMessages = map[string]string{
	`{"command":"emit","tuple":["a",1,null]}` + terminator:                                  `emit id= default/0 reply=true [] [a 1 null] `,
	"\n{\r\n\"command\":\r\n\"sync\"}\r\nend\r\n":                                           `sync id= default/0 reply=true [] [] `,
	`{"tuple":[],"anchors":"7","command":"emit","stream":"s","task":3}` + terminator:        `emit id= s/3 reply=false [7] [] `,
	`{"command":"emit","id":0,"stream":null,"task":null,"need_task_ids":null}` + terminator: `emit id=0 default/0 reply=true [] [] `,
	`{"command":"emit","id": {"k":[1]} ,"need_task_ids":false,"x":[{}]}` + terminator:       `emit id={"k":[1]} default/0 reply=false [] [] `,
	`{"command":"log","msg":"\ud83d\ude00\nend\n\ud83d"}` + terminator:                      "log id= default/0 reply=true [] [] 😀\nend\n\uFFFD",
	`{"command":"log","msg":{"a":1},"level":"high"}` + terminator:                           `log id= default/0 reply=true [] [] {"a":1}`,
}

var badMessages = map[string]string{
	"hello\n":          `printed "hello" on stdout`,
	"[1]" + terminator: `printed "[1]"`,
	"{}" + terminator:  "no command",
	`{"command":"sync"}` + "\nhello" + terminator:       `"end" must follow`,
	`{"command":"sync"` + terminator:                    "unexpected EOF",
	`{"command":7}` + terminator:                        "command: not a string",
	`{"anchors":[7]}` + terminator:                      "anchors: not a string",
	`{"tuple":"a"}` + terminator:                        "tuple: not an array",
	`{"tuple":[NaN]}` + terminator:                      "invalid character 'N'",
	`{"task":1.5}` + terminator:                         "not a task's id",
	`{"need_task_ids":1}` + terminator:                  "not true or false",
	`{"tuple":` + strings.Repeat("[", 200) + terminator: "nest more than",
}

func TestMessagesAreDecoded(t *testing.T) {
	for input, want := range goodMessages {
		if got, err := readAll(strings.NewReader(input + input)); !errors.Is(err, io.EOF) || !slices.Equal(got, []string{want, want}) {
			t.Errorf("%q: got %q and %v, want %q", input, got, err, want)
		}
	}
	for input, want := range badMessages {
		if _, err := readAll(strings.NewReader(input)); !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

type spaces struct{ read int }

func (s *spaces) Read(p []byte) (int, error) {
	s.read += len(p)
	return copy(p, strings.Repeat(" ", len(p))), nil
}

func TestAMessageWithNoEndIsRefused(t *testing.T) {
	endless := new(spaces)
	_, err := readAll(io.MultiReader(strings.NewReader("{"), endless))
	if !strings.Contains(err.Error(), "more than 64 MiB") || endless.read > MaxMessage+readSize {
		t.Errorf("got %v after %d bytes", err, endless.read)
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	d := new(decoder)
	allocs := testing.AllocsPerRun(100, func() {
		if _, err := d.decode(`{"command": "emit", "tuple": ["word", 1234, 0.5, true], "anchors": ["17"], "need_task_ids": false}`); err != nil {
			t.Fatal(err)
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzMessages(f *testing.F) {
	for _, inputs := range []map[string]string{goodMessages, badMessages} {
		for input := range inputs {
			f.Add(input)
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		atOnce, _ := readAll(strings.NewReader(input))
		byByte, _ := readAll(iotest.OneByteReader(strings.NewReader(input)))
		if !slices.Equal(atOnce, byByte) {
			t.Errorf("got %q at once, and %q byte by byte", atOnce, byByte)
		}
		if utf8.ValidString(input) && !utf8.ValidString(strings.Join(atOnce, "")) {
			t.Errorf("got bad UTF-8: %q", atOnce)
		}
	})
}
