package probe

import (
	"fmt"

	"github.com/spate-stream/spate/client"
)

// A Status is the cluster's, with the probe's picked out.
type Status struct {
	client.Status
	Probe client.TopologyStatus
}

// SameWorkers returns an error if any worker has been replaced since before.
func (s Status) SameWorkers(before Status) error {
	for slot, was := range before.Probe.Workers {
		if now := s.Probe.Workers[slot]; now.Node != was.Node || now.PID != was.PID {
			return fmt.Errorf("worker %d was process %d on %s, and is %d on %q", slot, was.PID, was.Node, now.PID, now.Node)
		}
	}
	if was, now := before.Probe.Generation, s.Probe.Generation; now != was {
		return fmt.Errorf("the generation went from %d to %d", was, now)
	}
	return nil
}

// Spread returns an error unless each worker has a node to itself.
func (s Status) Spread() error {
	taken := map[string]bool{}
	for _, w := range s.Probe.Workers {
		if taken[w.Node] {
			return fmt.Errorf("%s runs two workers while another node runs none", w.Node)
		}
		taken[w.Node] = true
	}
	return nil
}

// NoReplay returns an error if the engine counts any failure, replay or dead letter.
func (s Status) NoReplay() error {
	for _, t := range s.Probe.Tasks {
		if t.Failed > 0 {
			return fmt.Errorf("%s failed %d tuples", t.Name, t.Failed)
		}
		if t.Spout != nil && t.Spout.Replayed > 0 {
			return fmt.Errorf("%s replayed %d records", t.Name, t.Spout.Replayed)
		}
	}
	if n := s.Probe.Ledger.DeadLettered; n > 0 {
		return fmt.Errorf("%d records are dead letters", n)
	}
	return nil
}
