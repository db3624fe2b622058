package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spate-stream/spate/internal/meta"
)

// Tasks spreads each component so that no slot has two more of its tasks than
// another, and no slot has more tasks in all than another by over one chain.
// Within those rules a task stays in its previous slot.
//
// The first rule gives every slot an equal share of each chain, and leaves a
// remainder of at most one a slot. All choice is in where those extras go. That
// choice is greedy: now and then a full search would save a further move.
func (Even) Tasks(graph *meta.Graph, slots int, previous map[meta.TaskName]meta.Slot) []meta.Slot {
	chains := chainsOf(graph, slots, previous)
	b := board{load: make([]int, slots), extras: make([][]*chain, slots)}
	for _, c := range chains {
		for _, slot := range slices.Sorted(maps.Keys(c.had)) {
			if c.keeps(slot) {
				b.add(c, slot)
			}
		}
	}
	for _, c := range chains {
		for len(c.extra) > c.remainder {
			b.remove(c, b.heaviestWith(c))
		}
	}
	for _, c := range chains {
		for len(c.extra) < c.remainder {
			b.add(c, b.lightestWithout(c))
		}
	}
	for b.level() {
	}

	placed := make(map[string][]meta.Slot, len(graph.Components))
	for _, c := range chains {
		lanes := c.place(slots)
		for _, name := range c.members {
			placed[name] = lanes
		}
	}
	var result []meta.Slot
	for _, c := range graph.Components {
		result = append(result, placed[c.Name]...)
	}
	return result
}

const nowhere meta.Slot = -1

// A chain is a component and all that follow it. Its tasks of one index form a
// lane, which is placed as a whole.
type chain struct {
	members          []string
	share, remainder int                // lanes that every slot gets, and lanes left over
	was              []meta.Slot        // each lane's previous slot, or nowhere
	had              map[meta.Slot]int  // how many lanes each slot had
	extra            map[meta.Slot]bool // the slots that get one of the remainder
}

func (c *chain) weight() int { return len(c.members) }

// keeps reports whether an extra in this slot saves a lane from moving.
func (c *chain) keeps(slot meta.Slot) bool { return c.had[slot] > c.share }

// chainsOf returns the heaviest chains first, since they are the hardest to fit.
func chainsOf(graph *meta.Graph, slots int, previous map[meta.TaskName]meta.Slot) []*chain {
	followers := map[string][]string{}
	for _, c := range graph.Components {
		followers[c.Follows] = append(followers[c.Follows], c.Name)
	}
	var chains []*chain
	for _, head := range graph.Components {
		if head.Follows != "" {
			continue
		}
		c := &chain{
			members:   []string{head.Name},
			share:     head.Parallelism / slots,
			remainder: head.Parallelism % slots,
			was:       slices.Repeat([]meta.Slot{nowhere}, head.Parallelism),
			had:       map[meta.Slot]int{},
			extra:     map[meta.Slot]bool{},
		}
		for i := 0; i < len(c.members); i++ {
			c.members = append(c.members, followers[c.members[i]]...)
		}
		for lane := range c.was {
			for _, name := range c.members {
				if slot, ok := previous[meta.NameTask(name, lane)]; ok && int(slot) < slots {
					c.was[lane] = slot
					c.had[slot]++
					break
				}
			}
		}
		chains = append(chains, c)
	}
	slices.SortStableFunc(chains, func(a, b *chain) int { return cmp.Compare(b.weight(), a.weight()) })
	return chains
}

// place gives each lane a slot, once the extras are settled.
func (c *chain) place(slots int) []meta.Slot {
	room := map[meta.Slot]int{}
	if c.share > 0 {
		for slot := range meta.Slot(slots) {
			room[slot] = c.share
		}
	}
	for slot := range c.extra {
		room[slot]++
	}
	lanes := slices.Clone(c.was)
	for lane, slot := range lanes {
		if room[slot] > 0 {
			room[slot]--
		} else {
			lanes[lane] = nowhere
		}
	}
	queue := slices.Sorted(maps.Keys(room))
	for lane := range lanes {
		for lanes[lane] == nowhere {
			slot := queue[0]
			queue = queue[1:]
			if room[slot] > 0 {
				room[slot]--
				lanes[lane] = slot
				queue = append(queue, slot)
			}
		}
	}
	return lanes
}

// A board holds the extras of each slot. Its load is the number of their tasks.
type board struct {
	load   []int
	extras [][]*chain
}

func (b *board) add(c *chain, slot meta.Slot) {
	c.extra[slot] = true
	b.load[slot] += c.weight()
	b.extras[slot] = append(b.extras[slot], c)
}

func (b *board) remove(c *chain, slot meta.Slot) {
	delete(c.extra, slot)
	b.load[slot] -= c.weight()
	i := len(b.extras[slot]) - 1
	for b.extras[slot][i] != c {
		i--
	}
	b.extras[slot] = slices.Delete(b.extras[slot], i, i+1)
}

func (b *board) heaviestWith(c *chain) meta.Slot {
	best, most := nowhere, 0
	for slot, load := range b.load {
		if load > most && c.extra[meta.Slot(slot)] {
			best, most = meta.Slot(slot), load
		}
	}
	return best
}

func (b *board) lightestWithout(c *chain) meta.Slot {
	best, least := nowhere, meta.MaxTasks+1
	for slot, load := range b.load {
		if load < least && !c.extra[meta.Slot(slot)] {
			best, least = meta.Slot(slot), load
		}
	}
	return best
}

// level moves one extra to the lightest slot, from the heaviest that can narrow
// the gap, and reports whether there was one.
func (b *board) level() bool {
	least := slices.Min(b.load)
	to := meta.Slot(slices.Index(b.load, least))
	for load := slices.Max(b.load); load > least+1; load-- {
		for from := range meta.Slot(len(b.load)) {
			if b.load[from] != load {
				continue
			}
			if c := b.cheapest(from, to); c != nil {
				b.remove(c, from)
				b.add(c, to)
				return true
			}
		}
	}
	return false
}

// cheapest returns an extra whose move narrows the gap between two slots, and
// if it can, one whose lane was going to move anyway. Those were added last, so
// a short search from the end finds them.
func (b *board) cheapest(from, to meta.Slot) *chain {
	const search = 32
	var found *chain
	for i, c := range slices.Backward(b.extras[from]) {
		if found != nil && i < len(b.extras[from])-search {
			break
		}
		if c.weight() >= b.load[from]-b.load[to] || c.extra[to] {
			continue
		}
		if !c.keeps(from) || c.keeps(to) {
			return c
		}
		found = cmp.Or(found, c)
	}
	return found
}
