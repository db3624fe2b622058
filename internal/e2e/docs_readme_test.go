package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheReadme(t *testing.T) {
	d := newDesk(t)
	// The commands are for the top of a clone, but must write nothing there.
	d.env = append(d.env, "GOBIN="+filepath.Join(d.dir, "bin"), "GOWORK="+filepath.Join(d.dir, "clone.work"))
	d.run(fmt.Sprintf("go work init %q; cp %[1]q/LICENSE .", d.repo))
	results := d.follow("../../README.md",
		"go test ./...", ":", // which is what runs this
		"./cmd/spate demo", fmt.Sprintf("%q/cmd/spate demo --duration 1s", d.repo),
		"spate demo", "spate demo --duration 1s",
		" ./", fmt.Sprintf(" %q/", d.repo),
		"/tmp/spate", "cluster",
	)
	if counts := d.run("bin/spate --version; cat counts.tsv"); !strings.Contains(counts, "\nApache\t") || !regexp.MustCompile(`(?s)Exact: .*a17 +1 +250`).MatchString(results) {
		t.Errorf("got the results\n%s\nand the counts\n%.200s", results, counts)
	}
}
