package join_test

import (
	"errors"
	"flag"
	"testing"
)

// The seed is fixed unless -rapid.seed gives another. Each case runs a topology, so they are few.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	m.Run()
}
