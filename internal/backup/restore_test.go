package backup

import (
	"strings"
	"testing"

	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/meta"
)

const soundManifest = `{"cluster": "old", "level": 1, "runtimes": [{"platform": "linux/amd64", "protocol": 1}], "topologies": {"t": {
	"name": "t", "state": "active", "slots": [{}], "placement": [0], "logs": {"in/0": {}},
	"graph": {"components": [{"name": "in", "spout": "http", "parallelism": 1}]}}}}`

func TestAManifestThatDoesNotFitIsRefused(t *testing.T) {
	for says, change := range map[string][2]string{
		"upgrade this cluster":  {`"level": 1`, `"level": 1000, "novelty": true`},
		"unknown field":         {`"cluster"`, `"clutter"`},
		"a topology is missing": {`"name": "t"`, `"name": "u"`},
		"do not match":          {`[0]`, `[1]`},
		"need 2 worker nodes":   {`"copies"`, `3`},
		"ran on [linux/arm64":   {`amd64`, `arm64`},
		"with protocol 7":       {`"protocol": 1`, `"protocol": 7`},
		"":                      {},
	} {
		node := catalog.Node{Worker: true, Alive: true, Presence: catalog.Presence{Platform: "linux/amd64", Protocol: 1, Disk: "d"}}
		cluster := &catalog.State{Copies: 1, Nodes: map[meta.NodeName]catalog.Node{"a": node}}
		if change[0] == `"copies"` {
			cluster.Copies = 3
		}
		m, err := decodeManifest([]byte(strings.Replace(soundManifest, change[0], change[1], 1)))
		if err == nil {
			err = m.fits(cluster)
		}
		if (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

// Whatever is let through must be safe for every master to work with.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(soundManifest))
	f.Fuzz(func(_ *testing.T, data []byte) {
		m, err := decodeManifest(data)
		if err != nil {
			return
		}
		m.blobs()
		for _, saved := range m.Topologies {
			reborn := saved.Reborn("id")
			if reborn.Tasks(); reborn.Running() {
				reborn.Sight(nil).Status(m.state().Keepers())
			}
		}
	})
}
