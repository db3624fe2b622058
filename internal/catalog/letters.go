package catalog

import (
	"slices"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

// LetterBytes returns the size of the dead letters that are not being redriven.
func (t *Topology) LetterBytes() int64 { return sizeOf(t.Letters) }

func sizeOf(files []meta.LetterFile) (size int64) {
	for _, file := range files {
		size += file.Size
	}
	return size
}

// addLetters takes a topology that is being edited. Late records cannot be
// redriven, so the oldest make way rather than stall the topology for good.
func (t *Topology) addLetters(files []meta.LetterFile) {
	if len(files) == 0 {
		return
	}
	t.Letters, t.Late = slices.Clip(t.Letters), slices.Clip(t.Late)
	for _, file := range files {
		list := t.letters(file.Late)
		*list = append(*list, file)
	}
	for size := sizeOf(t.Late); t.Graph.DiskLimit > 0 && size > t.Graph.DiskLimit; t.Late = t.Late[1:] {
		size -= t.Late[0].Size
	}
}

func (t *Topology) letters(late bool) *[]meta.LetterFile {
	if late {
		return &t.Late
	}
	return &t.Letters
}

// Redrive queues all of a topology's dead letters.
type Redrive struct {
	Name string `json:"name"`
}

func (s *State) redrive(c Redrive) (Result, error) {
	t, err := s.Topology(c.Name)
	if err != nil || len(t.Letters) == 0 {
		return Result{}, err
	}
	if !t.Running() {
		return Result{}, rpc.Errorf(rpc.Conflict, "%s was killed; submit it before redriving its dead letters", c.Name)
	}
	t = s.edit(t)
	t.Redrive = slices.Clone(t.Redrive)
	var result Result
	for _, file := range t.Letters {
		t.LastRedrive++
		file.Seq = t.LastRedrive
		t.Redrive = append(t.Redrive, file)
		result.Letters += file.Letters
	}
	t.Letters = nil
	t.PlanVersion++
	return result, nil
}

// Merge replaces a run of dead-letter files with one that holds the same letters.
type Merge struct {
	Topology meta.TopologyID   `json:"topology"`
	At       int               `json:"at"`
	Old      []meta.LetterFile `json:"old"`
	New      meta.LetterFile   `json:"new"`
}

func (s *State) merge(c Merge) error {
	var files []meta.LetterFile
	t, end := s.TopologyByID(c.Topology), c.At+len(c.Old)
	if t != nil && len(c.Old) > 0 {
		c.New.Late = c.Old[0].Late
		files = *t.letters(c.New.Late)
	}
	if files == nil || c.At < 0 || end > len(files) || !slices.Equal(files[c.At:end], c.Old) {
		return rpc.Errorf(rpc.Conflict, "the dead letters changed while they were being merged")
	}
	*s.edit(t).letters(c.New.Late) = slices.Concat(files[:c.At], []meta.LetterFile{c.New}, files[end:])
	return nil
}

const (
	mergedBytes = 8 << 20
	// A run that can still grow is merged once it has this many files, and no
	// merge takes more than maxMerge.
	minMerge, maxMerge = 16, 1024
)

// NextMerge returns a run of dead-letter files that is worth merging, if any.
// Once there is none, any two neighbours but the latest few hold over 8 MiB, so
// the disk limit bounds their number.
func (t *Topology) NextMerge() (Merge, bool) {
	for _, files := range [][]meta.LetterFile{t.Letters, t.Late} {
		for at := range files {
			end, size := at, int64(0)
			for end < len(files) && end-at < maxMerge && size+files[end].Size <= mergedBytes {
				size += files[end].Size
				end++
			}
			if n := end - at; n >= minMerge || n >= 2 && end < len(files) {
				return Merge{Topology: t.ID, At: at, Old: files[at:end]}, true
			}
		}
	}
	return Merge{}, false
}
