package node

import (
	"context"
	"errors"
)

// Found makes cfg.Dir the first node of a new cluster, which Run then starts. It
// refuses a directory that already holds a node.
func Found(_ Config, _ Founding) (Founded, error) { return Founded{}, errors.ErrUnsupported }

// Run runs the node until ctx ends, and then stops its workers and returns nil.
// It fails if the node cannot go on, for example because it was removed.
func Run(_ context.Context, _ Config) error { return errors.ErrUnsupported }

// Inspect describes the node in dir, running or not, or returns ErrNotMember.
func Inspect(_ string) (Info, error) { return Info{}, errors.ErrUnsupported }

// Recover makes the stopped master in dir the cluster's only one, after a
// majority of masters was lost for good. The other masters are removed, and
// must join again with empty directories. It returns a new admin context and
// join token.
func Recover(_ string) (Founded, error) { return Founded{}, errors.ErrUnsupported }
