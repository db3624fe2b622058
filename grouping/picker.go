package grouping

// Shards is the number of shards. A key belongs to one shard for ever, and a
// shard to one task, so a keyed bolt has at most this many tasks. It is part of
// the stored format.
const Shards = 1024

// A Shard is a fixed slice of the key space.
type Shard uint16

// ShardOf returns the shard of a key's hash.
func ShardOf(hash uint64) Shard { return Shard(hash % Shards) }

// Owner returns which of n tasks owns the shard. Each owns one contiguous range.
func (s Shard) Owner(n int) int { return int(uint(s) * uint(n) / Shards) }

// Keyed reports whether the grouping needs the hash of a key.
func (k Kind) Keyed() bool { return k == Fields || k == PartialKey }

// A Picker chooses one of a bolt's tasks, by index, for each tuple of one
// sender. It serves every grouping but All, Direct and Custom.
type Picker struct {
	tasks int
	byKey bool
	// sent counts this sender's tuples per task, for PartialKey.
	sent []uint64
	// turns lists the tasks that take turns, for groupings without a key.
	turns []int
	next  int
}

// NewPicker returns a picker among the bolt's tasks for the sender with the
// given index. local lists the tasks that share the sender's process.
func NewPicker(kind Kind, tasks, sender int, local []int) Picker {
	p := Picker{tasks: tasks}
	switch {
	case kind == Fields:
		p.byKey = true
	case kind == PartialKey:
		p.sent = make([]uint64, tasks)
	case kind == Global:
		p.turns = []int{0}
	case kind == None:
		p.turns = []int{sender % tasks}
	case kind == LocalOrShuffle && len(local) > 0:
		p.turns = local
	default:
		for i := range tasks {
			p.turns = append(p.turns, i)
		}
	}
	if len(p.turns) > 0 {
		p.next = sender % len(p.turns) // Senders start apart, so a trickle spreads too.
	}
	return p
}

// Pick returns the task for the next tuple. Only keyed groupings use hash.
func (p *Picker) Pick(hash uint64) int {
	if p.byKey {
		return ShardOf(hash).Owner(p.tasks)
	}
	return p.pickOther(hash)
}

func (p *Picker) pickOther(hash uint64) int {
	if p.sent != nil {
		return p.lessLoaded(hash)
	}
	task := p.turns[p.next]
	if p.next++; p.next == len(p.turns) {
		p.next = 0
	}
	return task
}

// lessLoaded returns whichever of the key's two tasks this sender has used less.
func (p *Picker) lessLoaded(hash uint64) int {
	task := ShardOf(hash).Owner(p.tasks)
	if p.tasks > 1 {
		other := (task + 1 + int(hash>>32)%(p.tasks-1)) % p.tasks
		if p.sent[other] < p.sent[task] {
			task = other
		}
	}
	p.sent[task]++
	return task
}
