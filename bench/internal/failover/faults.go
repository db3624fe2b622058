package failover

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/spate-stream/spate/bench/internal/probe"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/fault"
)

const (
	// pauseTarget stands for no pause. It is Raft's heartbeat timeout, so a lane
	// that had waited for an election would be silent for longer.
	pauseTarget = 250 * time.Millisecond
	// aftermath is how long a new leader is watched for harm.
	aftermath = 3 * time.Second
)

// Faults lists all that can be measured.
func Faults() []Fault {
	output := func(target time.Duration) []Measure { return []Measure{{"output again", target}} }
	return []Fault{
		{Name: "leader", Measures: []Measure{{"longest pause", pauseTarget}, {"write works", 1500 * time.Millisecond}}, apart: true, try: killLeader},
		{Name: "worker", Measures: output(time.Second), try: losing(killWorker)},
		{Name: "kill", Measures: output(3 * time.Second), try: losing(killNode)},
		{Name: "freeze", Measures: output(3 * time.Second), try: losing(freezeNode)},
		{Name: "cut", Measures: output(3 * time.Second), chaos: true, try: losing(cutNode)},
	}
}

func killLeader(ctx context.Context, t *trial) ([]time.Duration, error) {
	leader := t.before.Leader
	t.victim = leader
	start := time.Now()
	if err := t.cluster.Signal(leader, syscall.SIGKILL); err != nil {
		return nil, err
	}
	if _, err := t.cluster.API.CreateToken(ctx, client.TokenRequest{Scope: client.ScopeRead, TTL: "1m"}); err != nil {
		return nil, err
	}
	write := time.Since(start)
	if err := rig.Sleep(ctx, aftermath); err != nil {
		return nil, err
	}
	end := time.Now()
	if _, err := t.run.AwaitFlow(ctx, end, 0); err != nil {
		return nil, err
	}
	after, err := t.run.AwaitReady(ctx)
	if err != nil {
		return nil, err
	}
	if err := after.SameWorkers(t.before); err != nil {
		return nil, err
	}
	return []time.Duration{t.run.History().LongestPause(start, end), write}, t.cluster.Start(ctx, leader)
}

// A blow takes a worker away, and returns the function that undoes what it can.
type blow func(*trial, client.Worker) (heal func(context.Context) error, err error)

// losing times the recovery from a blow.
func losing(strike blow) func(context.Context, *trial) ([]time.Duration, error) {
	return func(ctx context.Context, t *trial) ([]time.Duration, error) {
		victim := pickVictim(t.before, t.number)
		if t.victim = victim.Node; victim.Node == t.before.Leader {
			t.victim += ", the leader"
		}
		if !t.run.History().Shows(victim.PID) {
			return nil, fmt.Errorf("the worker on %s carries no records, so its loss would show nothing", victim.Node)
		}
		start := time.Now()
		heal, err := strike(t, victim)
		if err != nil {
			return nil, err
		}
		took, err := t.run.AwaitFlow(ctx, start, victim.PID)
		return []time.Duration{took}, errors.Join(err, heal(ctx))
	}
}

// pickVictim takes the worker on the leader's node, if there is one, in even
// tries, and the other workers in turn.
func pickVictim(s probe.Status, try int) client.Worker {
	var others []client.Worker
	for _, w := range s.Probe.Workers {
		if w.Node != s.Leader {
			others = append(others, w)
		} else if try%2 == 0 {
			return w
		}
	}
	return others[(try+1)/2%len(others)]
}

func killWorker(_ *trial, w client.Worker) (func(context.Context) error, error) {
	return func(context.Context) error { return nil }, syscall.Kill(w.PID, syscall.SIGKILL)
}

// killNode kills the node first, so that it cannot report its worker's death.
func killNode(t *trial, w client.Worker) (func(context.Context) error, error) {
	heal := func(ctx context.Context) error { return t.cluster.Start(ctx, w.Node) }
	return heal, errors.Join(t.cluster.Signal(w.Node, syscall.SIGKILL), signalIfAlive(w.PID, syscall.SIGKILL))
}

func freezeNode(t *trial, w client.Worker) (func(context.Context) error, error) {
	thaw := func(context.Context) error {
		return errors.Join(signalIfAlive(w.PID, syscall.SIGCONT), t.cluster.Signal(w.Node, syscall.SIGCONT))
	}
	return thaw, errors.Join(t.cluster.Signal(w.Node, syscall.SIGSTOP), syscall.Kill(w.PID, syscall.SIGSTOP))
}

func cutNode(t *trial, w client.Worker) (func(context.Context) error, error) {
	var lost, rest []netip.Addr
	for _, n := range t.cluster.Nodes() {
		if n.Name == w.Node {
			lost = append(lost, n.Addr.Addr())
		} else {
			rest = append(rest, n.Addr.Addr())
		}
	}
	heal := func(context.Context) error { return t.faults.Set(fault.Rules{}) }
	return heal, t.faults.Set(fault.Rules{Links: fault.Cut(lost, rest)})
}

func signalIfAlive(pid int, sig syscall.Signal) error {
	if err := syscall.Kill(pid, sig); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
