package testenv

import (
	"time"
)

// Await waits for something that happens in another process, and fails the test
// if it does not.
func Await(t T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", patience, what)
		}
	}
}
