package catalog

import (
	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog/logmeta"
)

// Status returns the topology as the API shows it.
func (s Sighting) Status(keepers logmeta.Cluster) client.TopologyStatus {
	status := client.TopologyStatus{
		Topology: s.Summary(), Graph: s.Graph, Ledger: s.Ledger(), Checkpoint: s.LastCheckpoint(),
		Workers: []client.Worker{}, Tasks: []client.Task{}, Logs: []client.Log{},
	}
	for i, slot := range s.Slots {
		w := s.workers[i]
		status.Workers = append(status.Workers, client.Worker{
			Slot: i, Node: string(slot.Node), PID: w.PID, Incarnation: uint64(w.Incarnation),
			Ready:    s.Ready(i),
			Restarts: w.Restarts, LastExit: w.LastExit,
			Rewinds: w.Report.Rewinds, Rewound: w.Report.Rewound,
		})
	}
	for _, task := range s.Graph.Tasks() {
		name := task.Name()
		r, p := s.tasks[name], s.Progress[name]
		described := client.Task{
			Name: string(name), Slot: int(s.Placement[task.ID-1]), Finished: p.Finished,
			Executed: r.Executed, Emitted: r.Emitted, Failed: r.Failed, Error: r.Error,
			Streams: r.Streams, BusySeconds: (r.Busy + r.Calling + r.Blocked).Seconds(), WaitedSeconds: (r.Waited + r.Blocked).Seconds(),
			BlockedOn: string(r.BlockedOn), Queued: r.Queued, Unsettled: r.Unsettled, HotKey: r.HotKey, HotShare: r.HotShare,
			Watermark: r.Watermark.Std(), Idle: r.Idle, StateBytes: stateBytes(p), Metrics: r.Metrics,
		}
		if task.Component.Spout != "" {
			described.Spout = &client.Spout{Accepted: s.accepted(name), Committed: uint64(p.Offset)}
		}
		if described.Spout != nil && r.Spout != nil {
			described.Spout.Replayed, described.Spout.Paused, described.Spout.Stalled = r.Spout.Replayed, r.Spout.Paused, r.Spout.Stalled
			described.Spout.Open = r.Spout.Open
		}
		status.Tasks = append(status.Tasks, described)
	}
	for task, log := range s.usedLogs() {
		status.Logs = append(status.Logs, describeLog(task, log, keepers))
	}
	return status
}

// LastCheckpoint describes the latest commit.
func (s Sighting) LastCheckpoint() client.Checkpoint {
	last := client.Checkpoint{Time: s.Committed}
	for _, p := range s.Progress {
		last.Bytes += stateBytes(p)
	}
	if len(s.workers) > 0 && s.workers[0].Report.Checkpoints != nil {
		last.Seconds = s.workers[0].Report.Checkpoints.Took.Seconds()
	}
	return last
}

func stateBytes(p meta.Progress) (size int64) {
	for _, file := range p.Files {
		size += file.Size
	}
	return size
}

func describeLog(task meta.TaskName, log logmeta.State, keepers logmeta.Cluster) client.Log {
	described := client.Log{Task: string(task), Segments: len(log.Segments), Copies: keepers.Copies, Keepers: []string{}}
	for _, segment := range log.Segments {
		live := 0
		described.Keepers = described.Keepers[:0]
		for _, k := range segment.Keepers {
			described.Keepers = append(described.Keepers, string(k.Node))
			if m, ok := keepers.Member(k.Node); ok && m.Disk == k.Disk {
				live++
			}
		}
		described.Copies = min(described.Copies, live)
	}
	return described
}
