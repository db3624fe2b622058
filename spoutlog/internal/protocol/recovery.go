package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// slowCopy is the number of ticks after which a second copy is tried beside the first.
const slowCopy = 10

// A Step is I/O that a Recovery wants done. Steps may run side by side.
type Step struct {
	Segment logmeta.SegmentID
	Keeper  logmeta.Keeper
	// With no Sources the step is a fence. With them, it copies from them
	// whatever Keeper lacks of the segment up to End.
	Sources []meta.NodeName
	End     logmeta.Position
}

// A Recovery finds the end of each segment that an earlier owner left open.
//
// An accepted append is on a quorum of a segment's n keepers, so any n-quorum+1
// of them include one that has it, and once they are fenced no more can be
// accepted. Their longest tail is the end. It may include an append that was
// never confirmed, which is why it is brought to a quorum before it is sealed.
type Recovery struct {
	log      meta.LogID
	cluster  logmeta.Cluster
	start    logmeta.Position
	segments []*openSegment
	ticks    int
}

type openSegment struct {
	logmeta.Segment
	sites []*site // the named keepers, then other nodes that copies were sent to
}

// A site is what is known of one node's copy of one segment.
type site struct {
	named  logmeta.DiskID // empty if the segment does not name the node
	keeper logmeta.Keeper // with the disk that last answered
	tail   logmeta.Position
	fenced bool
	err    error

	fencing, copying bool
	fenceAt, copyAt  int // the tick before which each is not tried again
	copyStart        int
	copyFailures     int
}

// NewRecovery starts from the layout that a claim returned.
func NewRecovery(log meta.LogID, layout logmeta.Layout) *Recovery {
	r := &Recovery{log: log, cluster: layout.Cluster, start: layout.State.End()}
	for _, g := range layout.State.Open() {
		o := &openSegment{Segment: g}
		for _, k := range g.Keepers {
			o.sites = append(o.sites, &site{named: k.Disk, keeper: k})
		}
		r.segments = append(r.segments, o)
	}
	return r
}

// Tick lets failed steps be tried again, and takes from a newer layout who is
// alive and who is written off.
func (r *Recovery) Tick(layout logmeta.Layout) {
	r.cluster = layout.Cluster
	for _, o := range r.segments {
		if g, _ := layout.State.Segment(o.ID); len(g.WrittenOff) > len(o.WrittenOff) {
			o.WrittenOff = g.WrittenOff
		}
	}
	r.ticks++
}

// Next returns the steps to start. Each must be reported to Done.
func (r *Recovery) Next() []Step {
	var steps []Step
	reached := r.start
	for _, o := range r.segments {
		for _, s := range o.sites {
			if s.named != "" && !s.fenced && !s.fencing && s.fenceAt <= r.ticks {
				s.fencing = true
				steps = append(steps, Step{Segment: o.ID, Keeper: logmeta.Keeper{Node: s.keeper.Node, Disk: s.named}})
			}
		}
		if end := o.end(); r.unfenced(o) <= 0 && reached.Before(end) {
			steps = append(steps, r.copies(o, end)...)
			reached = end
		}
	}
	return steps
}

func (r *Recovery) copies(o *openSegment, end logmeta.Position) []Step {
	var sources []meta.NodeName
	for _, k := range o.holders(end) {
		sources = append(sources, k.Node)
	}
	missing, slow := logmeta.Quorum(r.cluster.Copies)-len(sources), false
	if missing <= 0 {
		return nil
	}
	for _, s := range o.sites {
		if s.copying && !slow && r.ticks-s.copyStart >= slowCopy {
			slow = true
		} else if s.copying {
			missing--
		}
	}
	var steps []Step
	for _, k := range r.targets(o) {
		if s := o.site(k.Node); len(steps) < missing && s.tail.Before(end) && !s.copying && s.copyAt <= r.ticks {
			s.copying, s.copyStart = true, r.ticks
			steps = append(steps, Step{Segment: o.ID, Keeper: k, Sources: sources, End: end})
		}
	}
	return steps
}

// targets orders the keepers that could take a copy by how little they lack.
func (r *Recovery) targets(o *openSegment) []logmeta.Keeper {
	var targets []logmeta.Keeper
	for _, s := range o.sites {
		if s.fenced {
			targets = append(targets, s.keeper)
		}
	}
	// Any other disk needs the whole segment, so the named get a tick to answer.
	if r.ticks > 0 || !slices.ContainsFunc(o.sites, func(s *site) bool { return s.fencing }) {
		for _, m := range Rank(r.log, r.cluster.Members) {
			if s := o.site(m.Node); s.named != m.Disk && !s.fenced {
				targets = append(targets, m.Keeper)
			}
		}
	}
	slices.SortStableFunc(targets, func(a, b logmeta.Keeper) int {
		x, y := o.site(a.Node), o.site(b.Node)
		return cmp.Or(cmp.Compare(x.copyFailures, y.copyFailures), y.tail.Compare(x.tail))
	})
	return targets
}

// Done takes the keeper's last reply in a step, or the step's error.
func (r *Recovery) Done(step Step, reply Reply, err error) {
	o := r.segments[slices.IndexFunc(r.segments, func(o *openSegment) bool { return o.ID == step.Segment })]
	s, fence := o.site(step.Keeper.Node), len(step.Sources) == 0
	s.err = err
	if fence {
		s.fencing, s.fenced, s.fenceAt = false, err == nil, r.ticks+1
	} else {
		s.copying, s.copyAt = false, r.ticks+1
	}
	switch {
	case err == nil && fence:
		s.keeper.Disk, s.tail = reply.Disk, reply.Tail
	case err == nil:
		s.keeper.Disk, s.tail = reply.Disk, later(s.tail, step.End)
	case !fence:
		// Either end may be gone, and the longest tail with it. Asking again is
		// safe, because the answers of any n-quorum+1 cover all that was accepted.
		s.copyFailures++
		for _, node := range append([]meta.NodeName{step.Keeper.Node}, step.Sources...) {
			doubted := o.site(node)
			doubted.fenced, doubted.tail = false, logmeta.Position{}
		}
	}
}

// Seals returns the outcome, once there is one.
func (r *Recovery) Seals() ([]logmeta.Seal, bool) {
	var seals []logmeta.Seal
	reached := r.start
	for _, o := range r.segments {
		if r.unfenced(o) > 0 {
			return nil, false
		}
		seal := logmeta.Seal{Segment: o.ID}
		if end := o.end(); reached.Before(end) {
			seal.End, seal.Holders, reached = end, o.holders(end), end
			if len(seal.Holders) < logmeta.Quorum(r.cluster.Copies) {
				return nil, false
			}
		}
		seals = append(seals, seal)
	}
	return seals, true
}

// Answered returns the keepers of the last segment that are known to be well.
func (r *Recovery) Answered() []logmeta.Keeper {
	if len(r.segments) == 0 {
		return nil
	}
	var keepers []logmeta.Keeper
	for _, s := range r.segments[len(r.segments)-1].sites {
		if s.fenced || s.tail != (logmeta.Position{}) {
			keepers = append(keepers, s.keeper)
		}
	}
	return keepers
}

// Waiting says what stands between the Recovery and its outcome.
func (r *Recovery) Waiting() string {
	var causes []string
	for _, o := range r.segments {
		for _, s := range o.sites {
			if s.err != nil {
				causes = append(causes, s.err.Error())
			} else if s.fencing {
				causes = append(causes, fmt.Sprintf("%s: no answer", s.keeper.Node))
			}
		}
		if n := r.unfenced(o); n > 0 {
			return fmt.Sprintf("recovery needs an answer from %d more of the log's keepers (%s)", n, strings.Join(causes, "; "))
		}
	}
	waiting := fmt.Sprintf("recovery is bringing the end of the log to %d copies", logmeta.Quorum(r.cluster.Copies))
	if len(causes) > 0 {
		waiting += " (" + strings.Join(causes, "; ") + ")"
	}
	return waiting
}

// unfenced returns how many more of a segment's keepers must be fenced.
func (r *Recovery) unfenced(o *openSegment) int {
	n, remaining := len(o.Keepers)-logmeta.Quorum(r.cluster.Copies)+1, 0
	for _, s := range o.sites {
		if s.fenced {
			n--
		} else if s.named != "" && !slices.Contains(o.WrittenOff, s.keeper.Node) {
			remaining++
		}
	}
	return min(n, remaining)
}

func (o *openSegment) site(node meta.NodeName) *site {
	for _, s := range o.sites {
		if s.keeper.Node == node {
			return s
		}
	}
	s := &site{keeper: logmeta.Keeper{Node: node}}
	o.sites = append(o.sites, s)
	return s
}

func (o *openSegment) end() logmeta.Position {
	var end logmeta.Position
	for _, s := range o.sites {
		end = later(end, s.tail)
	}
	return end
}

func (o *openSegment) holders(end logmeta.Position) []logmeta.Keeper {
	var holders []logmeta.Keeper
	for _, s := range o.sites {
		if s.tail == end {
			holders = append(holders, s.keeper)
		}
	}
	return holders
}

func later(p, q logmeta.Position) logmeta.Position {
	if p.Before(q) {
		return q
	}
	return p
}
