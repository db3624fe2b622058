// Package meta holds the ids, graphs, plans and checkpoints that masters,
// nodes and workers exchange. It is a leaf: it does no I/O.
package meta

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// NodeName names a node within its cluster.
type NodeName string

// TopologyID identifies a topology's stored data. It outlives a kill and the
// next submit under the same name, and ends with a purge.
type TopologyID string

// TaskID numbers the tasks of one graph from 1, in the order of its components.
type TaskID int32

// Slot numbers a topology's workers from 0. A slot keeps its tasks when it
// moves to another node.
type Slot int

// Generation rises each time a process takes over one of a topology's slots.
// The generation in which a process registered is its incarnation.
type Generation uint64

// Offset counts a spout task's records from 0.
type Offset uint64

// Hash is the SHA-256 of a blob, in lower-case hex.
type Hash string

// HashOf returns the hash of data.
func HashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return Hash(hex.EncodeToString(sum[:]))
}

// TaskName names a task as "component/index". Unlike a TaskID it stays the
// same when the graph changes, so stored data is keyed by it.
type TaskName string

// NameTask returns the name of a component's task, counted from 0.
func NameTask(component string, index int) TaskName {
	return TaskName(component + "/" + strconv.Itoa(index))
}

// Component returns the name of the task's component.
func (n TaskName) Component() string {
	component, _, _ := strings.Cut(string(n), "/")
	return component
}

// LogID identifies the log of one spout task.
type LogID struct {
	Topology TopologyID `json:"topology"`
	Task     TaskName   `json:"task"`
}

func (id LogID) String() string { return string(id.Topology) + "/" + string(id.Task) }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// CheckName reports whether name may name a node, topology, component or
// stream. Names that pass are safe as a file name and in a URL.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the name %q must be 1 to 63 letters, digits, '_', '.' or '-', and start with a letter or digit", name)
	}
	return nil
}
