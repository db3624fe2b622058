package history

import "time"

// Exact is what is seen of managed state. A bolt rolls a die for each record, and
// the record is then kept under its key and under its roll.
type Exact struct {
	// ByKey and ByRoll are the final state, in the order in which it was added.
	ByKey  map[int][]Rolled `json:"by_key"`
	ByRoll map[int][]ID     `json:"by_roll"`
	// Queries were made one after another, each of one node.
	Queries []Query `json:"queries"`
	// Held is each delivery of what the keys emitted, and Results of what the windows did.
	Held    []Batch[Placed] `json:"held"`
	Results []Batch[Result] `json:"results"`

	Windows []Window `json:"windows"`
	// Windowed is the input of the windows.
	Windowed []Send `json:"windowed"`
}

// Rolled is a record with its roll of the die.
type Rolled struct {
	Record
	Roll int `json:"roll"`
}

// Placed says that a record became the Place'th of its key.
type Placed struct {
	Rolled
	Place int `json:"place"`
}

// A Query is a read of one key.
type Query struct {
	Node       string `json:"node"`
	Checkpoint uint64 `json:"checkpoint"`
	Key        int    `json:"key"`
	IDs        []ID   `json:"ids"`
}

// A Batch is held output as it was published. A repeat has the same ID.
type Batch[Row any] struct {
	ID   string `json:"id"`
	Rows []Row  `json:"rows"`
}

// A Window describes a bolt that collects ids by key: in sessions if it has a Gap,
// and otherwise in windows of a Size that start at each multiple of Slide.
type Window struct {
	Bolt  string        `json:"bolt"`
	Size  time.Duration `json:"size,omitempty"`
	Slide time.Duration `json:"slide,omitempty"`
	Gap   time.Duration `json:"gap,omitempty"`
}

// A Result is one closed window of one key.
type Result struct {
	Bolt  string    `json:"bolt"`
	Key   int       `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	IDs   []ID      `json:"ids"`
}

// Words is a run of word count.
type Words struct {
	// Once counts the words of the input, which was read Repeat times.
	Once   map[string]int64 `json:"once"`
	Repeat int64            `json:"repeat"`
	// Output is the lines that the topology wrote.
	Output []string `json:"output"`
}
