package postgres

import (
	"encoding/json"
	"testing"

	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/topology"
)

func FuzzAValueStaysInItsColumn(f *testing.F) {
	f.Add(`k","v`, `"},{"k":"`, []byte{0, '"'})
	f.Fuzz(func(t *testing.T, name, text string, data []byte) {
		encoded := row.Append(row.Append(nil, "a"+name, str(text)), "b", topology.Bytes(data))
		var objects []map[string]string
		if err := json.Unmarshal([]byte(array(decode([][]byte{encoded, encoded}, []string{"b"}))), &objects); err != nil || len(objects) != 1 || len(objects[0]) != 2 {
			t.Fatalf("got %q, %v", objects, err)
		}
		if got := objects[0][string([]rune("a"+name))]; got != string([]rune(text)) {
			t.Errorf("got %q", got)
		}
	})
}
