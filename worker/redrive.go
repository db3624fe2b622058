package worker

import (
	"context"
	"slices"
	"sync"

	"github.com/spate-stream/spate/acker"
	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/topology"
)

// A redriver is a spout that sends each dead letter in the plan's queue to the
// bolt that set it aside, and to that bolt alone. It works on one file at a time,
// and one commit both drops the file and stores the letters that it made again.
type redriver struct {
	w     *wiring
	spout *spoutTask
	// wake says that the plan has changed, or a file is done.
	wake signal

	mu sync.Mutex
	// done is the Seq of the last file that a commit has taken.
	done uint64
	// file is nil between files.
	file *redriving
}

type redriving struct {
	seq uint64
	// sent are the letters that have become records, from the offset first on.
	sent  []meta.Letter
	first meta.Offset
	// again are those that are dead once more.
	again []meta.Letter
}

// route names the redriver's stream for letters that a component set aside.
func route(from, stream, component string) string { return from + "/" + stream + "/" + component }

func newRedriver(w *wiring) *redriver {
	self := meta.Task{ID: w.redriveTask(), Component: &meta.Component{Name: "_redrive", Spout: meta.Seekable, Parallelism: 1}}
	t := newTask(w.ctx, w.Worker, self)
	var streams flow.Streams
	var pipes [][]flow.Pipe
	for i, e := range w.graph.Edges {
		kind := grouping.Direct // Back to the same task, unless a key says where it belongs now.
		if e.Grouping == grouping.Fields {
			kind = e.Grouping
		}
		sub := w.subscriber(t, i, kind)
		streams = append(streams, &flow.Stream{Name: route(e.From, e.Stream, e.To), Fields: w.origins[i].Fields, Subscribers: []*flow.Subscriber{sub}})
		pipes = append(pipes, sub.Pipes)
	}
	for i := range w.graph.Components {
		if c := &w.graph.Components[i]; c.Spout != "" {
			for _, s := range w.streams(t, c, pipes) {
				s.Name = route(c.Name, s.Name, c.Name)
				streams = append(streams, s)
			}
		}
	}
	r := &redriver{w: w, wake: newSignal()}
	r.spout = newSpoutTask(w, t, streams, r.run)
	return r
}

func (r *redriver) run(ctx context.Context, _ *topology.Source) error {
	for {
		if file, ok := r.next(); ok {
			letters, err := r.w.cfg.Masters.Letters(ctx, file)
			if err != nil {
				return err
			}
			if err := r.send(file.Seq, letters); err != nil {
				return err
			}
		}
		select {
		case <-r.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *redriver) next() (meta.LetterFile, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	plan := r.w.plan.Load()
	if i := slices.IndexFunc(plan.Redrive, func(f meta.LetterFile) bool { return f.Seq > r.done }); i >= 0 && r.file == nil && plan.Active {
		return plan.Redrive[i], true
	}
	return meta.LetterFile{}, false
}

func (r *redriver) send(seq uint64, letters []meta.Letter) error {
	file := &redriving{seq: seq, first: r.spout.intake.State().Taken}
	var envelopes []flow.Envelope
	for _, l := range letters {
		env, err := r.address(l)
		if err != nil {
			if l.Stream != flow.Unreadable {
				l.Error = "it does not fit the topology as it is now: " + err.Error()
			}
			file.again = append(file.again, l)
			continue
		}
		file.sent, envelopes = append(file.sent, l), append(envelopes, env)
	}
	r.mu.Lock()
	r.file = file
	r.mu.Unlock()
	for i, l := range file.sent {
		if err := r.spout.intake.Put(&envelopes[i], batch.Count(l.Encoded), func(buf []byte) []byte { return append(buf, l.Encoded...) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *redriver) address(l meta.Letter) (env flow.Envelope, err error) {
	env = flow.Envelope{Stream: route(l.From, l.Stream, l.Component), Cursor: []byte{0}}
	direct := slices.ContainsFunc(r.w.graph.Edges, func(e meta.Edge) bool {
		return route(e.From, e.Stream, e.To) == env.Stream && e.Grouping != grouping.Fields
	})
	if direct {
		tasks := r.w.graph.TaskIDs(l.Component)
		env.Direct = tasks[l.Task%len(tasks)]
	}
	_, err = r.spout.out.Streams.Find(env.Stream, env.Direct, batch.Count(l.Encoded), len(l.Encoded))
	return env, err
}

// timeOf returns the event time of the letter at an offset.
func (r *redriver) timeOf(offset meta.Offset, stream *flow.Stream, values []byte) (meta.Time, error) {
	r.mu.Lock()
	l := r.file.sent[offset-r.file.first]
	r.mu.Unlock()
	if spec := r.w.graph.Component(l.Component).EventTime; spec != nil {
		return r.spout.out.TimeOf(spec, stream, values)
	}
	return l.EventTime, nil
}

// inside reports whether an offset falls between two records of a file.
func (r *redriver) inside(offset meta.Offset) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.file != nil && offset > r.file.first && offset < r.file.first+meta.Offset(len(r.file.sent))
}

// settle takes the offset below which the records are closed, and the letters that
// they made. Once the file is done it returns its Seq, and appends those to letters.
func (r *redriver) settle(closed meta.Offset, made []acker.Letter, letters []meta.Letter) (uint64, []meta.Letter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file := r.file
	if file == nil {
		return 0, letters
	}
	for _, l := range made {
		original := file.sent[l.Offset-file.first]
		if l.Counts = l.Counts && original.Counts; l.Edge != batch.NoEdge {
			file.again = r.w.appendLetters(file.again, []acker.Letter{l})
			continue
		}
		original.Error, original.Attempts, original.Counts = l.Error, l.Tries, l.Counts
		file.again = append(file.again, original)
	}
	if closed < file.first+meta.Offset(len(file.sent)) {
		return 0, letters
	}
	r.done, r.file = file.seq, nil
	r.wake.raise()
	return file.seq, append(letters, file.again...)
}
