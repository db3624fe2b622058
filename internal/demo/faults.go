package demo

import (
	"context"
	"fmt"
	"time"
)

// strike kills the node that a key asks for: l the leader, and n another.
func (s *stage) strike(ctx context.Context, key byte) error {
	if key != 'l' && key != 'n' {
		return nil
	}
	victim := s.victim(key == 'l')
	if victim == "" {
		s.view.tell("three nodes survive the loss of one at a time; wait until all are ready")
		return nil
	}
	if err := s.Cluster.Kill(victim); err != nil {
		return err
	}
	return s.revive(ctx)
}

// victim returns the leader, or else the follower with most workers. It returns
// "" unless every node is ready.
func (s *stage) victim(leader bool) (name string) {
	most := -1
	for _, n := range s.Cluster.Nodes() {
		if !s.ready(n.Name) {
			return ""
		}
		if workers := s.workersOn(n.Name); (n.Name == s.last.status.Leader) == leader && workers > most {
			name, most = n.Name, workers
		}
	}
	return name
}

func (s *stage) ready(name string) bool {
	for _, n := range s.last.status.Nodes {
		if n.Name == name {
			return n.Ready && n.PID == s.Cluster.PID(name)
		}
	}
	return false
}

func (s *stage) workersOn(name string) (n int) {
	for _, w := range s.workers() {
		if w.Node == name {
			n++
		}
	}
	return n
}

// revive notices nodes that have died, and starts them again after a while.
func (s *stage) revive(ctx context.Context) error {
	for _, n := range s.Cluster.Nodes() {
		switch since, known := s.down[n.Name]; {
		case s.Cluster.PID(n.Name) != 0:
		case !known:
			s.faults++
			s.struck, s.before = time.Now(), s.sent.Load()
			s.down[n.Name] = s.struck
			s.view.tell(fmt.Sprintf("%s was killed; it will be started again in %s", n.Name, downFor))
		case time.Since(since) >= downFor:
			delete(s.down, n.Name)
			if err := s.Cluster.Start(ctx, n.Name); err != nil {
				return err
			}
			s.view.tell(n.Name + " is started again")
		}
	}
	return nil
}
