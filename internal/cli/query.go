package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/spate-stream/spate/client"
)

func (a *app) query() *cobra.Command {
	var q client.Query
	cmd := &cobra.Command{
		Use:   "query NAME BOLT [KEY ...]",
		Short: "Read a bolt's committed state: a key, a range, the top N or all",
		Long: `Read a bolt's managed state as of the latest checkpoint: all keys, unless some are
chosen. A key of several fields is given as several arguments, and fewer find all
the keys that start so. 42 finds both the number and the string. Put a key that
starts with a dash after --. Standard error says how fresh the state is.`,
		Example: `  spate query wordcount count the
  spate query wordcount count --top 10
  spate query orders totals --from Oslo --to P --json
  spate query ads ctr --top 5 --by clicks`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.Flags().StringArrayVar(&q.From, "from", nil, "the first `key` of a range; repeat it for each field")
	cmd.Flags().StringArrayVar(&q.To, "to", nil, "the `key` before which the range ends; repeat it for each field")
	cmd.Flags().IntVar(&q.Top, "top", 0, "keep this `number` of rows, those that are greatest in --by")
	cmd.Flags().StringVar(&q.By, "by", "", "the `field` for --top (default: value)")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch top := cmd.Flags().Changed("top"); {
		case top && (q.Top < 1 || q.Top > client.MaxTop):
			return fmt.Errorf("--top must be from 1 to %d", client.MaxTop)
		case !top && q.By != "":
			return errors.New("--by needs --top")
		case len(args) > 2 && len(q.From)+len(q.To) > 0:
			return errors.New("give a KEY or a range, and not both")
		}
		return positional("NAME", "BOLT")(cmd, args[:min(len(args), 2)])
	}
	cmd.RunE = a.reading(func(ctx context.Context, c *client.Client, args []string) error {
		q.Key = args[2:]
		out := bufio.NewWriter(a.stdout)
		table, found := rowTable{out: out}, 0
		fresh, err := c.Query(ctx, args[0], args[1], q, func(row json.RawMessage) error {
			if found++; !*asJSON {
				return table.add(row)
			}
			_, err := out.Write(append(row, '\n'))
			return err
		})
		if err := cmp.Or(err, table.flush(), out.Flush()); err != nil {
			return err
		}
		if fresh.AsOf.IsZero() {
			a.say("%s: %s has committed no checkpoint yet", count(found, "row"), args[0])
		} else {
			a.say("%s as of %s, %s ago (checkpoint %d)", count(found, "row"), fresh.AsOf.Local().Format(time.DateTime),
				max(time.Since(fresh.AsOf), 0).Round(100*time.Millisecond), fresh.Checkpoint)
		}
		return nil
	})
	return cmd
}

// A rowTable shows JSON objects as rows, under a heading whenever their fields change.
type rowTable struct {
	out    io.Writer
	table  table
	fields []string
	rows   int
}

func (t *rowTable) add(object json.RawMessage) error {
	var fields, cells []string
	dec := json.NewDecoder(bytes.NewReader(object))
	_, err := dec.Token()
	for err == nil && dec.More() {
		var field json.Token
		var value json.RawMessage
		if field, err = dec.Token(); err == nil {
			err = dec.Decode(&value)
		}
		cell := string(value)
		if len(value) > 2 && value[0] == '"' {
			err = json.Unmarshal(value, &cell)
		}
		fields, cells = append(fields, fmt.Sprint(field)), append(cells, cell)
	}
	if t.rows++; err == nil && (t.rows == 1 || !slices.Equal(fields, t.fields)) {
		err = t.flush()
		t.fields, t.table = fields, newTable(t.out, slices.Clone(fields)...)
	}
	if err != nil {
		return err
	}
	if t.table.row(cells...); t.rows%pageRows == 0 {
		return t.flush()
	}
	return nil
}

func (t *rowTable) flush() error {
	if t.table.Writer == nil {
		return nil
	}
	return t.table.Flush()
}
