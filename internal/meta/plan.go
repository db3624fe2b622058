package meta

// A Plan is the part of a topology's assignment that changes while its workers
// run. Graph and slots do not: to change those, the workers are replaced.
type Plan struct {
	// Version rises with every change to the plan.
	Version    uint64     `json:"version"`
	Generation Generation `json:"generation"`
	// Run is the generation of the last rewind. It is 0 unless the graph is Exact,
	// and then rises with each registration too.
	Run Generation `json:"run,omitempty"`
	// Active is false while spouts must take no new records.
	Active bool `json:"active"`
	// Peers is indexed by slot.
	Peers []Peer `json:"peers"`
	// Redrive lists the dead letters to process again, in order of Seq.
	Redrive []LetterFile `json:"redrive,omitempty"`
}

// A Peer is the process that owns a slot. It is zero while there is none.
type Peer struct {
	Incarnation Generation `json:"incarnation,omitempty"`
	// Addr is the host and UDP port on which it takes QUIC connections.
	Addr string `json:"addr,omitempty"`
}
