package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"time"
)

const pipeline = `name: totals
spouts:
  events:
    http: {}
bolts:
  balances:
    from: events
    parallelism: 3
    aggregate:
      by: [account]
      compute: {events: count(), total: sum(amount)}
`

type balance struct{ Events, Total int }

// A shop feeds one `spate send`, and knows what the balances must be.
type shop struct {
	// finish ends the input. The rest may be read once done is closed.
	finish context.CancelFunc
	done   chan struct{}
	err    error
	sent   uint64
	want   map[string]balance
}

func openShop(ctx context.Context, m *machine) (*shop, error) {
	send := m.shown(ctx, "send", "totals", "events", "--id", "shop")
	input, err := send.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := send.Start(); err != nil {
		return nil, err
	}
	s := &shop{done: make(chan struct{}), want: map[string]balance{}}
	ctx, s.finish = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		s.err = errors.Join(s.trade(ctx, input), input.Close(), send.Wait())
	}()
	return s, nil
}

func (s *shop) trade(ctx context.Context, w io.Writer) error {
	random := rand.New(rand.NewPCG(1, 1))
	for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
		var lines []byte
		for range 100 {
			account, amount := fmt.Sprint("a", random.IntN(200)), 1+random.IntN(1000)
			lines = fmt.Appendf(lines, `{"account": %q, "amount": %d}`+"\n", account, amount)
			s.want[account] = balance{s.want[account].Events + 1, s.want[account].Total + amount}
			s.sent++
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) close() error {
	s.finish()
	<-s.done
	return s.err
}

// audit compares the output of `spate query --json` with what was sent.
func (s *shop) audit(rows []byte) error {
	got := map[string]balance{}
	for line := range bytes.Lines(rows) {
		var row struct {
			balance
			Account string
		}
		if err := json.Unmarshal(line, &row); err != nil {
			return err
		}
		got[row.Account] = row.balance
	}
	if !maps.Equal(got, s.want) {
		return fmt.Errorf("the balances are\n%v\nand should be\n%v", got, s.want)
	}
	return nil
}
