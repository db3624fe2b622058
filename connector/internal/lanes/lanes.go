// Package lanes bounds what a database remembers of the batches that it has been given.
package lanes

import "github.com/spate-stream/spate/topology"

// Kept is how many of its latest lanes a part is remembered by. A batch can come
// again only from those whose batches are in a checkpoint, or from a frozen task.
const Kept = 1000

// Of returns what the names of a sink's parts start with.
func Of(task *topology.Task) string { return task.Topology() + "/" + task.Component() + "/" }
