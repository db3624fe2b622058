package postgres

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/spate-stream/spate/connector/internal/row"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// A record is a row that is ready to send.
type record struct {
	// index is the row's place in its batch.
	index int
	// columns is shared by neighbours that have the same.
	columns []string
	object  []byte
	// key is the key's values. It is empty without a key, or if a part is null,
	// which equals nothing.
	key string
}

// decode turns rows into JSON objects, which leaves it to the server to convert
// each value to its column's type.
func decode(rows [][]byte, key []string) []record {
	records := make([]record, len(rows))
	var columns, names []string
	var objects, keyText []byte
	for i, encoded := range rows {
		start, keyed := len(objects), true
		names, keyText = names[:0], keyText[:0]
		for name, v := range row.Members(encoded) {
			names = append(names, name)
			objects = append(batch.AppendJSON(append(objects, ','), batch.StringValue(name)), ':')
			at := len(objects)
			if objects = appendValue(objects, v); slices.Contains(key, name) {
				keyText, keyed = append(append(keyText, objects[at:]...), ','), keyed && !v.IsNull()
			}
		}
		objects = append(objects, '}')
		objects[start] = '{'
		if !slices.Equal(names, columns) {
			columns = slices.Clone(names)
		}
		if records[i] = (record{index: i, columns: columns, object: objects[start:]}); keyed {
			records[i].key = string(keyText)
		}
	}
	return records
}

func appendValue(buf []byte, v topology.Value) []byte {
	if v.Kind() == topology.KindBytes {
		return append(hex.AppendEncode(append(buf, `"\\x`...), v.Bytes()), '"')
	}
	return batch.AppendJSON(buf, batch.Boxed(v).Unbox())
}

// alike returns how many records at the start have the same columns.
func alike(records []record) int {
	for i, r := range records {
		if !slices.Equal(r.columns, records[0].columns) {
			return i
		}
	}
	return len(records)
}

// array joins records, with only the last for each key: one statement cannot
// change a row twice.
func array(records []record) string {
	last := map[string]int{}
	for i, r := range records {
		if r.key != "" {
			last[r.key] = i
		}
	}
	var text strings.Builder
	separator := byte('[')
	for i, r := range records {
		if r.key == "" || last[r.key] == i {
			text.WriteByte(separator)
			text.Write(r.object)
			separator = ','
		}
	}
	text.WriteByte(']')
	return text.String()
}

// statement returns the SQL that writes an array of records to a quoted table.
func statement(table string, columns, key []string) string {
	sql := fmt.Sprintf("INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM json_populate_recordset(NULL::%[1]s, $1::json)", table, list("%s", columns))
	if len(key) == 0 {
		return sql
	}
	action := "NOTHING"
	if others := slices.DeleteFunc(slices.Clone(columns), func(c string) bool { return slices.Contains(key, c) }); len(others) > 0 {
		action = "UPDATE SET " + list("%[1]s = excluded.%[1]s", others)
	}
	return fmt.Sprintf("%s ON CONFLICT (%s) DO %s", sql, list("%s", key), action)
}

// list quotes each column, formats it, and joins them with commas.
func list(format string, columns []string) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = fmt.Sprintf(format, pgx.Identifier{column}.Sanitize())
	}
	return strings.Join(items, ", ")
}
