package file

import (
	"fmt"
	"slices"

	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// appendMembers encodes each member's name and value as a tuple's values are.
func appendMembers(buf []byte, members []format.Member) []byte {
	for _, m := range members {
		buf = batch.Append(batch.Append(buf, batch.StringValue(m.Name)), batch.Boxed(m.Value).Unbox())
	}
	return buf
}

func decodeMembers(members []format.Member, row []byte) []format.Member {
	for name, v := range (batch.Value{Kind: batch.Map, Str: string(row)}).Entries() {
		members = append(members, format.Member{Name: name, Value: topology.Value(batch.Box(v))})
	}
	return members
}

// columnsOf returns the names of the rows' members, in order of appearance.
func columnsOf(rows [][]byte) (columns []string) {
	const maxColumns = 1000
	var members []format.Member
	seen := map[string]bool{}
	for _, row := range rows {
		members = decodeMembers(members[:0], row)
		for _, m := range members {
			if !seen[m.Name] && len(columns) < maxColumns {
				columns, seen[m.Name] = append(columns, m.Name), true
			}
		}
	}
	return columns
}

// checkColumns refuses a record of which a table would drop a part.
func checkColumns(members []format.Member, columns []string) error {
	for i, m := range members {
		if (i >= len(columns) || columns[i] != m.Name) && !m.Value.IsNull() && !slices.Contains(columns, m.Name) {
			return fmt.Errorf("the header, made from the first records, has no column %q; list the fields to write", m.Name)
		}
	}
	return nil
}
