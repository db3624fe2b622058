package schedule

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Options describe the cluster, and what may be done to it.
type Options struct {
	// Masters and Workers name the nodes with each role, at least three of each.
	Masters, Workers []string
	// Episodes is how many to draw. Each is one to three faults, and about two seconds.
	Episodes int
	// Exact says that the topology has managed state, and so reaches more crash points.
	Exact bool
	// Actions are what an operator does now and then. The first Certain of them are
	// each done at least once, if there are as many episodes.
	Actions []string
	Certain int
}

// A site is a crash point, and the fault without which a healthy cluster seldom gets there.
type site struct {
	point string
	needs Kind
}

var (
	openingPoints = []string{
		"upload.before-store", "upload.after-store", "blob.before-sync", "blob.before-rename", "blob.after-sync",
		"submit.before-commit", "submit.after-commit", "register.before-commit", "register.after-commit",
	}
	sites = []site{
		{"raft.before-sync", ""}, {"raft.after-sync", ""}, {"raft.propose", ""}, {"raft.committed", ""},
		{"raft.before-snapshot", ""}, {"raft.after-snapshot", ""},
		{"log.append.before", ""}, {"log.append.after", ""}, {"log.accepted", ""},
		{"log.index.before", KillWorker}, {"log.index.after", KillWorker},
		{"log.change.before", KillWorker}, {"log.change.after", KillWorker},
		{"log.adopt.before", Wipe}, {"log.adopt.after", Wipe},
		{"spout.logged", ""}, {"spout.before-confirm", ""}, {"send.before-confirm", ""},
		{"worker.before-commit", ""}, {"worker.after-commit", ""},
		{"checkpoint.before-commit", ""}, {"checkpoint.after-commit", ""},
		{"register.before-commit", KillWorker}, {"register.after-commit", KillWorker},
		{"blob.before-sync", ""}, {"blob.before-rename", ""}, {"blob.after-sync", ""},
	}
	exactSites = []site{
		{"barrier.aligned", ""}, {"partials.merge", ""}, {"state.stored", ""}, {"rewind.restore", KillWorker}, {"publish.before", ""}, {"publish.after", ""},
		{"worker.before-commit", ""}, {"worker.after-commit", ""}, {"upgrade.before-commit", Act}, {"upgrade.after-commit", Act},
	}

	// An episode is built around a fault from one of these families.
	families = [][]Kind{
		{Kill, KillWorker, Restart, PowerCut, PowerCut},
		{Partition, Deaf, Mute, Bridge, ControlCut, DataCut},
		{Crash},
		{Wipe, Damage},
		{Pause, Pause, PauseNode, PauseWorker, Loss, Delay},
	}
	companions = []Kind{Kill, KillWorker, Restart, Pause, PauseNode, PauseWorker, PowerCut, Partition, Deaf, Mute, Bridge, ControlCut, DataCut, Loss, Delay, Crash}
	lasting    = []Kind{Kill, Pause, Wipe, Partition, Deaf, Mute, Bridge, ControlCut, DataCut}
)

type drawer struct {
	Options
	*rand.Rand
	all []string
}

func newDrawer(seed uint64, o Options) drawer {
	return drawer{o, rand.New(rand.NewPCG(seed, 0)), slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Masters, o.Workers))))}
}

// Deaths returns a schedule in which worker nodes are killed and wiped by turns.
func Deaths(seed uint64, o Options) (s Schedule) {
	d := newDrawer(seed, o)
	for i := range o.Episodes {
		f := Fault{Kind: []Kind{Kill, Wipe}[i%2], Nodes: []string{pick(d, d.Workers)}, After: d.between(0, 500)}
		s.Episodes = append(s.Episodes, Episode{Faults: []Fault{f}, Hold: d.between(100, 2500)})
	}
	return s
}

// Plain returns a schedule that needs no hooks, with one fault in each episode. It
// starts by killing every worker, which no state in memory survives. Each five
// episodes after that kill, pause and wipe.
func Plain(seed uint64, o Options) (s Schedule) {
	d := newDrawer(seed, o)
	add := func(kind Kind, hold time.Duration, nodes ...string) {
		s.Episodes = append(s.Episodes, Episode{Faults: []Fault{{Kind: kind, Nodes: nodes, After: d.between(100, 400)}}, Hold: hold})
	}
	for add(KillWorker, 0, d.Workers...); len(s.Episodes) < o.Episodes; {
		round := len(s.Episodes)
		add(Kill, d.between(500, 3000), Leader)
		add(Wipe, d.between(500, 3000), pick(d, append(d.one(), Leader)))
		add(Pause, d.between(2000, 5000), pick(d, append(d.one(), Leader)))
		if d.IntN(2) == 0 {
			add(PauseWorker, d.between(1000, 4000), pick(d, d.Workers))
		} else {
			add(KillWorker, 0, pick(d, d.Workers))
		}
		add(Kill, d.between(100, 1500), pick(d, [][]string{d.one(), d.all})...)
		drawn := s.Episodes[round:]
		d.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	}
	s.Episodes = s.Episodes[:o.Episodes]
	return s
}

// Draw returns the schedule of a seed. Every five episodes cover every family of
// faults, and no episode loses more than one disk.
func Draw(seed uint64, o Options) Schedule {
	d := newDrawer(seed, o)
	var s Schedule
	if d.IntN(3) == 0 {
		s.Opening = []Fault{{Kind: Crash, Nodes: d.all, Point: pick(d, openingPoints)}}
	}
	for len(s.Episodes) < o.Episodes {
		for _, i := range d.Perm(len(families)) {
			s.Episodes = append(s.Episodes, d.episode(pick(d, families[i])))
		}
	}
	s.Episodes = s.Episodes[:o.Episodes]
	for turn, i := range d.Perm(o.Episodes) {
		if turn < o.Certain {
			d.act(&s.Episodes[i], o.Actions[turn])
		} else if len(o.Actions) > 0 && d.IntN(4) == 0 {
			d.act(&s.Episodes[i], pick(d, o.Actions))
		}
	}
	s.Lasting = d.lasting()
	return s
}

// act puts an action first in an episode, so that the faults strike while it is under way.
func (d drawer) act(e *Episode, action string) {
	e.Faults[0].After = d.between(0, 400)
	e.Faults = slices.Insert(e.Faults, 0, Fault{Kind: Act, Action: action})
}

func pick[T any](d drawer, from []T) T { return from[d.IntN(len(from))] }

func (d drawer) between(lowMillis, highMillis int) time.Duration {
	return time.Duration(lowMillis+d.IntN(highMillis-lowMillis)) * time.Millisecond
}

func (d drawer) episode(kind Kind) Episode {
	// Holds fall on either side of an election, and of the two limits on a node's silence.
	e := Episode{Faults: d.faults(kind), Hold: d.between(100, pick(d, []int{600, 1500, 2500, 2500, 5000})), Rest: d.between(0, 900)}
	for chance := 2; len(e.Faults) < 3 && d.IntN(chance) == 0; chance++ {
		more := d.faults(pick(d, companions))
		more[0].After = d.between(0, 500)
		if len(more) == 1 {
			e.Faults = append(e.Faults, more...)
		}
	}
	return e
}

// faults returns a fault of some kind, and after a crash what leads to its point.
func (d drawer) faults(kind Kind) []Fault {
	f := Fault{Kind: kind, Nodes: d.one()}
	switch kind {
	case Kill, Restart, PowerCut, Pause, Loss, Delay:
		f.Nodes = pick(d, [][]string{f.Nodes, f.Nodes, f.Nodes, d.two(d.all), d.Masters, d.Workers, d.all})
	case KillWorker, PauseWorker:
		f.Nodes = pick(d, [][]string{d.two(d.Workers), d.two(d.Workers), d.Workers})
	case PauseNode, DataCut:
		f.Nodes = []string{pick(d, d.Workers)}
	case Partition:
		if len(d.all) > len(d.Masters) && d.IntN(2) == 0 {
			f.Nodes = []string{Leader, pick(d, d.Workers)}
		}
	case Bridge:
		f.Nodes = d.two(pick(d, [][]string{d.Masters, d.Workers, d.all}))
	}
	switch kind {
	case Loss:
		f.Share = pick(d, []float64{0.02, 0.1, 0.3})
	case Delay:
		f.Lag = d.between(20, 400)
	case Damage:
		f.Files, f.Seed = pick(d, []Files{LogFiles, LogFiles, LogFiles, RaftFiles, RaftFiles, BlobFiles, IdentityFiles}), d.Uint64()
		f.Harm = pick(d, []Harm{Flip, Flip, Zero, Truncate, Remove})
		if f.Files == LogFiles {
			f.Nodes, f.Harm = []string{pick(d, d.Workers)}, pick(d, []Harm{f.Harm, f.Harm, Rot})
		} else if f.Files != IdentityFiles {
			f.Nodes = []string{pick(d, d.Masters)}
		}
	case Crash:
		at := pick(d, sites)
		if d.Exact && d.IntN(3) > 0 {
			at = pick(d, exactSites)
		}
		f.Nodes, f.Point = d.all, at.point
		if at.needs == Act && d.Certain > 0 {
			return []Fault{f, {Kind: Act, Action: pick(d, d.Actions[:d.Certain])}}
		} else if at.needs != Act && at.needs != "" {
			return []Fault{f, {Kind: at.needs, Nodes: []string{pick(d, d.Workers)}}}
		}
	}
	return []Fault{f}
}

func (d drawer) one() []string {
	return []string{pick(d, []string{Leader, pick(d, d.Workers), pick(d, d.all)})}
}

func (d drawer) two(of []string) []string {
	order := d.Perm(len(of))
	return []string{of[order[0]], of[order[1]]}
}

// lasting takes one node of each role.
func (d drawer) lasting() []Fault {
	master := Fault{Kind: pick(d, lasting), Nodes: []string{pick(d, []string{Leader, pick(d, d.Masters)})}}
	if master.Kind == Bridge {
		master.Nodes = d.two(d.Masters)
	}
	if len(d.all) == len(d.Masters) {
		return []Fault{master}
	}
	worker := Fault{Kind: pick(d, lasting), Nodes: []string{pick(d, d.Workers)}}
	if worker.Kind == Bridge {
		worker.Nodes = d.two(d.Workers)
	}
	if master.Kind == DataCut || master.Kind.LosesDisk() && worker.Kind.LosesDisk() {
		master.Kind = Kill
	}
	return []Fault{master, worker}
}
