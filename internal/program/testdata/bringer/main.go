// Bringer uploads a folder.
package main

import (
	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/topology"
)

func main() {
	t := topology.New("bringer").Include("testdata/idle")
	t.Spout("in", topology.HTTP{}).Emits("id")
	spate.Main(t)
}
