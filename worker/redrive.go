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
	w     *Worker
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

func newRedriver(w *Worker) *redriver {
	self := meta.Task{ID: w.redriveTask(), Component: &meta.Component{Name: "_redrive", Spout: meta.Seekable, Parallelism: 1}}
	t := newTask(w, self)
	var streams flow.Streams
	for i, e := range w.graph.Edges {
		kind := grouping.Direct // Back to the same task, unless a key says where it belongs now.
		if e.Grouping == grouping.Fields {
			kind = e.Grouping
		}
		streams = append(streams, &flow.Stream{
			Name: route(e.From, e.Stream, e.To), Fields: w.origins[i].Fields, Subscribers: []*flow.Subscriber{w.subscriber(t, i, kind)},
		})
	}
	for i := range w.graph.Components {
		if c := &w.graph.Components[i]; c.Spout != "" {
			for _, s := range w.streams(t, c) {
				s.Name = route(c.Name, s.Name, c.Name)
				streams = append(streams, s)
			}
		}
	}
	r := &redriver{w: w, wake: newSignal()}
	r.spout = newSpoutTask(t, streams, r.run)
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
	queue := r.w.plan.Load().Redrive
	if i := slices.IndexFunc(queue, func(f meta.LetterFile) bool { return f.Seq > r.done }); i >= 0 && r.file == nil {
		return queue[i], true
	}
	return meta.LetterFile{}, false
}

func (r *redriver) send(seq uint64, letters []meta.Letter) error {
	file := &redriving{seq: seq, first: r.spout.intake.State().Taken}
	var envelopes []flow.Envelope
	for _, l := range letters {
		env, err := r.address(l)
		if err != nil {
			l.Error = "it does not fit the topology as it is now: " + err.Error()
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

// checkpoint returns the Seq of the file once it is done, or else 0, and then
// appends the letters that it made.
func (r *redriver) checkpoint(letters []meta.Letter) (uint64, []meta.Letter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file := r.file
	if file == nil {
		return 0, letters
	}
	progress, made := r.spout.checkpoint()
	for _, l := range made {
		original := file.sent[l.Offset-file.first]
		if l.Counts = l.Counts && original.Counts; l.Edge != batch.NoEdge {
			file.again = r.w.appendLetters(file.again, []acker.Letter{l})
			continue
		}
		original.Error, original.Attempts, original.Counts = l.Error, l.Tries, l.Counts
		file.again = append(file.again, original)
	}
	if progress.Offset < file.first+meta.Offset(len(file.sent)) {
		return 0, letters
	}
	r.done, r.file = file.seq, nil
	r.wake.raise()
	return file.seq, append(letters, file.again...)
}
