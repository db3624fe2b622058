// Package suggest finds what a misspelt name was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Ending ends a message about an unknown name: with the closest known one, if
// that is close, and else with all of them.
func Ending(unknown string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	distance := func(s string) int { return levenshtein.ComputeDistance(strings.ToLower(s), strings.ToLower(unknown)) }
	if best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(best) <= max(2, len(unknown)/3) {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ", only " + strings.Join(known, ", ")
}
