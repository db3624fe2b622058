package meta

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Progress is what a task resumes from.
type Progress struct {
	// Offset is a spout's lowest open record: each one below it is completed or
	// dead-lettered, and may be trimmed from the log.
	Offset Offset `json:"offset,omitempty"`
	// Accepted is how many records a spout had accepted. It is at least Offset.
	Accepted Offset `json:"accepted,omitempty"`
	// Cursor is a seekable spout's own position at Offset.
	Cursor []byte `json:"cursor,omitempty"`
	// Finished means that the task has reached the end of its input.
	Finished bool `json:"finished,omitempty"`

	// Watermark is the task's own, where records have event times.
	Watermark Time `json:"watermark,omitempty"`
	// Files are a task's managed state. For any one shard they are oldest first.
	Files []StateFile `json:"files,omitempty"`
	// Late counts the tuples that came too late for their windows.
	Late uint64 `json:"late,omitempty"`
	// Unpublished means that the state holds output which is published only once
	// this checkpoint is committed. The task is not done until a later one has none.
	Unpublished bool `json:"unpublished,omitempty"`
	// Backlog means that some of that output was in an earlier checkpoint too.
	Backlog bool `json:"backlog,omitempty"`
}

// Equal reports whether two checkpoints of a task are the same.
func (p Progress) Equal(q Progress) bool {
	return p.Offset == q.Offset && p.Accepted == q.Accepted && bytes.Equal(p.Cursor, q.Cursor) && p.Finished == q.Finished &&
		p.Watermark == q.Watermark && slices.Equal(p.Files, q.Files) && p.Late == q.Late && p.Unpublished == q.Unpublished && p.Backlog == q.Backlog
}

// A Commit is one worker's part of a checkpoint. It is applied whole or not at
// all, and only while that worker owns its slot. Where the graph is Exact, the
// worker in slot 0 commits for every task, and only within the plan's Run.
type Commit struct {
	Run Generation `json:"run,omitempty"`
	// Whole means that Tasks names every task, so the progress of any other is dropped.
	Whole bool `json:"whole,omitempty"`
	// At is when an Exact graph's checkpoint began: its state reflects every record
	// that had entered the topology by then.
	At time.Time `json:"at,omitzero"`
	// Seq rises with each of an incarnation's commits; a repeat changes nothing.
	Seq uint64 `json:"seq"`
	// Tasks replaces the progress of the tasks that it names.
	Tasks map[TaskName]Progress `json:"tasks,omitempty"`
	// Letters are new dead letters, already stored as blobs.
	Letters []LetterFile `json:"letters,omitempty"`
	// Redriven drops the files up to this Seq from Plan.Redrive.
	Redriven uint64 `json:"redriven,omitempty"`
}

// A LetterFile is a blob of dead letters, written by EncodeLetters.
type LetterFile struct {
	Hash    Hash  `json:"hash"`
	Size    int64 `json:"size"`
	Letters int   `json:"letters"`
	// Records is how many source records the ledger counts for these letters.
	Records int `json:"records"`
	// Late means that the file holds late tuples, and no dead letters.
	Late bool `json:"late,omitempty"`
	// Seq is the file's place in the redrive queue, from 1 and never reused. It
	// is 0 until the file is queued.
	Seq uint64 `json:"seq,omitempty"`
}

// A Letter is a tuple that was set aside.
type Letter struct {
	Time time.Time `json:"time"`
	// Component is the bolt that could not process the tuple. It is the spout
	// for a record that crashed its worker.
	Component string `json:"component"`
	// Task is the index of the component's task.
	Task     int    `json:"task"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	// From and Stream say where the tuple came from.
	From   string `json:"from"`
	Stream string `json:"stream"`
	// Tuple is for reading: an object of field names and values.
	Tuple json.RawMessage `json:"tuple"`
	// Encoded is for redriving: the values exactly as they were emitted.
	Encoded   []byte `json:"encoded"`
	EventTime Time   `json:"event_time,omitempty"`
	// Late marks a tuple that did not fail, but came after its window had closed.
	Late bool `json:"late,omitempty"`
	// Counts marks the one letter that stands for its source record in the ledger.
	Counts bool `json:"counts,omitempty"`
}

const letterFormat = 1

// A letter file is JSON: {"format": 1, "letters": [Letter, ...]}. Its hash is
// its checksum.
type letterFile struct {
	Format  int      `json:"format"`
	Letters []Letter `json:"letters"`
}

// EncodeLetters returns a blob that holds letters, and its description.
func EncodeLetters(letters []Letter) ([]byte, LetterFile, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(letterFile{Format: letterFormat, Letters: letters}); err != nil {
		return nil, LetterFile{}, fmt.Errorf("encode dead letters: %w", err)
	}
	file := LetterFile{Hash: HashOf(buf.Bytes()), Size: int64(buf.Len()), Letters: len(letters)}
	for _, l := range letters {
		if l.Counts {
			file.Records++
		}
	}
	return buf.Bytes(), file, nil
}

// DecodeLetters reads a blob that EncodeLetters wrote.
func DecodeLetters(data []byte) ([]Letter, error) {
	var file letterFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("decode dead letters: %w", err)
	}
	if file.Format != letterFormat {
		return nil, fmt.Errorf("dead letters have format %d, and this release reads format %d", file.Format, letterFormat)
	}
	return file.Letters, nil
}
