package catalog

import (
	"cmp"
	"slices"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// Level is the highest level of command that this release knows. A release that
// adds a command or a field, or changes what one does, raises it, and proposes
// the new form with the new level.
const Level = 1

// maxRequests is how many results are kept for requests that are repeated.
const maxRequests = 1024

// A Command is one step of the state. Exactly one of its pointers is set.
type Command struct {
	// Level is the level that a master needs to apply it; 0 means 1.
	Level int `json:"level,omitempty"`
	// ID, if set, makes a repeat return the first result and do nothing.
	ID string `json:"id,omitempty"`
	// Time is the leader's.
	Time time.Time `json:"time"`

	Found   *Found   `json:"found,omitempty"`
	Recover *Recover `json:"recover,omitempty"`
	Admit   *Admit   `json:"admit,omitempty"`
	Arrange *Arrange `json:"arrange,omitempty"`
	Drain   *Drain   `json:"drain,omitempty"`
	Remove  *Remove  `json:"remove,omitempty"`
	Expel   *Expel   `json:"expel,omitempty"`
	Lead    *Lead    `json:"lead,omitempty"`
	Resume  *Resume  `json:"resume,omitempty"`

	Transfer *Transfer `json:"transfer,omitempty"`

	Grant  *Token  `json:"grant,omitempty"`
	Revoke *Revoke `json:"revoke,omitempty"`

	Submit    *Submit    `json:"submit,omitempty"`
	Rebalance *Rebalance `json:"rebalance,omitempty"`
	Pause     *Pause     `json:"pause,omitempty"`
	Rollback  *Rollback  `json:"rollback,omitempty"`
	Verdict   *Verdict   `json:"verdict,omitempty"`
	Activate  *Activate  `json:"activate,omitempty"`
	Kill      *Kill      `json:"kill,omitempty"`
	Stop      *Stop      `json:"stop,omitempty"`
	Redrive   *Redrive   `json:"redrive,omitempty"`
	Merge     *Merge     `json:"merge,omitempty"`

	Register  *Register  `json:"register,omitempty"`
	Release   *Release   `json:"release,omitempty"`
	Rewind    *Rewind    `json:"rewind,omitempty"`
	Commit    *Commit    `json:"commit,omitempty"`
	ChangeLog *ChangeLog `json:"change_log,omitempty"`
}

// A Result is what a command did.
type Result struct {
	// Refusal is set if the command did nothing.
	Refusal *rpc.Error `json:"refusal,omitempty"`
	// Outcome is for commands about a topology.
	Outcome     client.Outcome  `json:"outcome,omitzero"`
	Incarnation meta.Generation `json:"incarnation,omitempty"`
	Letters     int             `json:"letters,omitempty"`
}

// Err returns the refusal, or nil.
func (r Result) Err() error {
	if r.Refusal == nil {
		return nil
	}
	return r.Refusal
}

// A Request is the record of a command that had an id.
type Request struct {
	ID     string `json:"id"`
	Result Result `json:"result"`
}

// Repeated returns the result of the command that had this id, if it is remembered.
func (s *State) Repeated(id string) (Result, bool) {
	if i := slices.IndexFunc(s.Requests, func(r Request) bool { return r.ID == id }); i >= 0 {
		return s.Requests[i].Result, true
	}
	return Result{}, false
}

// Gate refuses a command that some master could not apply. The leader calls it
// before proposing, because such a master would have to stop.
func (s *State) Gate(c Command) error {
	for _, n := range s.Masters() {
		if n.Level < cmp.Or(c.Level, 1) {
			return rpc.Errorf(rpc.Conflict, "this needs every master at level %d, and %s runs %s, which is at level %d; upgrade it first", c.Level, n.Name, n.Release, n.Level)
		}
	}
	return nil
}

// Apply returns the state after a command. The state before the first is nil.
func Apply(before *State, c Command) (*State, Result) {
	before = cmp.Or(before, &State{})
	if c.ID != "" {
		if result, ok := before.Repeated(c.ID); ok {
			return before, result
		}
	}
	s := *before
	s.Version++
	s.Level = max(s.Level, c.Level, 1)
	if c.Commit == nil || c.Commit.Redriven > 0 {
		s.Revision = s.Version
	}
	result, err := s.apply(c)
	if err != nil {
		s = *before
		result = Result{Refusal: &rpc.Error{Code: rpc.CodeOf(err), Message: err.Error()}}
	} else {
		s.chronicle(before, c)
	}
	// A refusal is remembered too, or a copy that was delayed could overturn it.
	if c.ID != "" && !rpc.Temporary(err) {
		s.Requests = append(slices.Clip(s.Requests[max(0, len(s.Requests)+1-maxRequests):]), Request{c.ID, result})
	}
	return &s, result
}

func (s *State) apply(c Command) (Result, error) {
	switch {
	case c.Found != nil:
		return Result{}, s.found(*c.Found)
	case c.Recover != nil:
		return Result{}, s.recover(*c.Recover)
	case c.Admit != nil:
		return Result{}, s.admit(*c.Admit)
	case c.Arrange != nil:
		s.arrange(*c.Arrange)
		return Result{}, nil
	case c.Drain != nil:
		return Result{}, s.drain(*c.Drain)
	case c.Remove != nil:
		return Result{}, s.remove(*c.Remove)
	case c.Expel != nil:
		s.expel(c.Expel.Node)
		return Result{}, nil
	case c.Lead != nil:
		return Result{}, nil
	case c.Resume != nil:
		s.resumeFrom(*c.Resume, c.Time)
		return Result{}, nil
	case c.Transfer != nil:
		var err error
		s.Holds, err = s.Holds.After(*c.Transfer, s, c.Time)
		return Result{}, err
	case c.Grant != nil:
		return Result{}, s.grant(*c.Grant, c.Time)
	case c.Revoke != nil:
		return Result{}, s.revoke(c.Revoke.Token)
	case c.Submit != nil:
		return s.submit(*c.Submit, c.Time)
	case c.Rebalance != nil:
		return s.rebalance(*c.Rebalance)
	case c.Pause != nil:
		s.pause(*c.Pause)
		return Result{}, nil
	case c.Rollback != nil:
		return s.rollback(*c.Rollback, c.Time)
	case c.Verdict != nil:
		s.verdict(*c.Verdict, c.Time)
		return Result{}, nil
	case c.Activate != nil:
		return s.activate(*c.Activate)
	case c.Kill != nil:
		return s.kill(*c.Kill, c.Time)
	case c.Stop != nil:
		s.finishKill(*c.Stop)
		return Result{}, nil
	case c.Redrive != nil:
		return s.redrive(*c.Redrive)
	case c.Merge != nil:
		return Result{}, s.merge(*c.Merge)
	case c.Register != nil:
		return s.register(*c.Register)
	case c.Release != nil:
		s.release(*c.Release)
		return Result{}, nil
	case c.Rewind != nil:
		return Result{}, s.rewind(*c.Rewind)
	case c.Commit != nil:
		return Result{}, s.commit(*c.Commit, c.Time)
	case c.ChangeLog != nil:
		return Result{}, s.changeLog(*c.ChangeLog)
	}
	return Result{}, rpc.Errorf(rpc.Invalid, "the command is empty")
}
