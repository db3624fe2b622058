package file

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/spate-stream/spate/format"
)

// rotationSuffix is what rotation adds to a name, as in .1, -20240131 and .2.gz.
var rotationSuffix = regexp.MustCompile(`([._-][0-9]+)*(\.gz)?$`)

// stem returns the name that a file had before any rotation.
func stem(name string) string { return name[:rotationSuffix.FindStringIndex(name)[0]] }

// A kinship is a reason to think that a file may be the one that a track marked.
// Its text must then bear that out.
type kinship func(t *track, file info) bool

func sameFile(t *track, file info) bool { return file.ID == t.id && !t.truncated }

func rotatedCopy(t *track, file info) bool {
	return t.at.Offset > 0 && file.ID != t.id && isRotated(t, file)
}

// sameName is for file systems whose ids change from one mount to the next.
func sameName(t *track, file info) bool {
	return t.at.Offset > 0 && !t.truncated && hashName(file.Name) == t.nameHash
}

func isRotated(t *track, file info) bool {
	original := stem(file.Name)
	return original != file.Name && hashName(original) == t.nameHash
}

// survey brings the tracks into line with the files that there are.
func (f *follower) survey(now time.Time) error {
	f.forget()
	matches, err := list(f.disk, f.pattern)
	if err != nil {
		return err
	}
	s := &survey{follower: f, now: now, matches: matches, matching: map[fileID]bool{}, taken: map[fileID]bool{}}
	for _, file := range matches {
		s.matching[file.ID] = true
	}
	var lost []*track
	for _, t := range f.tracks {
		if t.stream != nil || now.Before(t.retry) {
			s.taken[t.id] = true
		} else if !t.retired {
			lost = append(lost, t)
		}
	}
	if err := s.recover(lost); err != nil {
		return err
	}
	for _, t := range slices.Clone(f.tracks) {
		if err := s.watch(t); err != nil {
			return err
		}
	}
	return s.admit(matches)
}

// A survey is one look at the files.
type survey struct {
	*follower
	now     time.Time
	matches []info
	// matching has the ids of the matches, and taken those that have a track.
	matching, taken map[fileID]bool
}

// beside lists the files in the pattern's folders, where rotation puts the old ones.
func (s *survey) beside() ([]info, error) {
	dir := filepath.Dir(s.pattern)
	if _, err := s.disk.Stat(dir); err == nil {
		dir = escape(dir)
	}
	return list(s.disk, filepath.Join(dir, "*"))
}

// recover finds the files of tracks that have none open: after a crash, a
// truncation or an error.
func (s *survey) recover(lost []*track) error {
	if lost = s.claim(lost, s.matches, sameFile); len(lost) == 0 {
		return nil
	}
	beside, err := s.beside()
	if err != nil {
		return err
	}
	lost = s.claim(s.claim(lost, beside, sameFile), beside, rotatedCopy)
	lost = s.claim(lost, s.matches, s.shortCopy)
	for _, t := range s.claim(lost, s.matches, sameName) {
		if !t.truncated && t.at.Offset > 0 {
			s.out.Task().Logger().Warn("a followed file has gone; if it had more lines, they were not read", "path", s.pattern, "lines_read", t.at.Lines)
		}
		s.retire(t)
	}
	return nil
}

// shortCopy is the kinship of a copy that lacks the last lines read before a
// truncation, which were written after it was made. It moves the mark to the copy's end.
func (s *survey) shortCopy(t *track, file info) bool {
	if len(t.lostHead) == 0 || !rotatedCopy(t, file) || file.Size == 0 || file.Size >= t.at.Offset || !s.startsLike(file, t.lostHead) {
		return false
	}
	lines := t.at.Lines
	t.at = format.Position{}
	t.moveTo(format.Position{Offset: file.Size, Lines: lines}, t.lostHead)
	return true
}

// claim gives tracks the files that are theirs, and returns those left without.
func (s *survey) claim(tracks []*track, files []info, akin kinship) []*track {
	return slices.DeleteFunc(tracks, func(t *track) bool {
		return slices.ContainsFunc(files, func(file info) bool { return !s.taken[file.ID] && akin(t, file) && s.take(t, file) })
	})
}

// take reports whether a file is the track's, and opens it if it can.
func (s *survey) take(t *track, file info) bool {
	err := s.attach(t, file.Name)
	switch {
	case errors.Is(err, errTruncated):
		t.truncated = t.truncated || file.ID == t.id
		return false
	case errors.Is(err, format.ErrPending) && t.at.Offset > 0:
		return false
	case err == nil:
		t.following = following{grew: s.now, trouble: t.trouble}
	case file.ID != t.id && !errors.Is(err, fs.ErrNotExist):
		return false // It cannot be compared, so it may be any file.
	default: // If it has just been renamed again, the next survey finds it.
		s.park(t, err)
	}
	s.taken[file.ID], s.taken[t.id], t.retired = true, true, false
	return true
}

// watch notes that an open file has been rotated away, and ends it once it is quiet.
func (s *survey) watch(t *track) error {
	if t.stream == nil {
		return nil
	}
	was := t.departed
	if t.departed = !s.matching[t.id]; t.scan.offset != t.seen || t.ready || !was {
		t.grew, t.seen = s.now, t.scan.offset
	}
	if !t.departed {
		return nil
	}
	succeeded := slices.ContainsFunc(s.matches, func(file info) bool { return file.Size > 0 && hashName(file.Name) == t.nameHash })
	if quiet := s.now.Sub(t.grew); quiet > longLinger || quiet > linger && succeeded {
		t.scan.growing = false
	}
	if was {
		return nil
	}
	return s.admitMissed(t)
}

// admitMissed begins the files that came after a departed one and have been
// rotated away as well, while the task was down or held back.
func (s *survey) admitMissed(t *track) error {
	departed, err := t.scan.file.Info()
	if err != nil {
		return err
	}
	missed, err := s.beside()
	missed = slices.DeleteFunc(missed, func(file info) bool { return !isRotated(t, file) || !file.Modified.After(departed.Modified) })
	return errors.Join(err, s.admit(missed))
}

// admit begins those of the files that have no track, the oldest first.
func (s *survey) admit(files []info) error {
	files = slices.DeleteFunc(slices.Clone(files), func(file info) bool { return s.taken[file.ID] })
	slices.SortStableFunc(files, func(a, b info) int { return a.Modified.Compare(b.Modified) })
	for _, file := range files {
		known := func(t *track) bool {
			return t.retired && (sameFile(t, file) || rotatedCopy(t, file)) && s.take(t, file)
		}
		if s.taken[file.ID] || slices.ContainsFunc(s.tracks, known) || s.mayBeCopy(file) {
			continue
		}
		t := &track{mark: mark{id: file.ID, nameHash: hashName(stem(file.Name))}}
		if err := s.add(t); err != nil {
			return err
		}
		s.take(t, file)
	}
	return nil
}

// mayBeCopy reports whether a file looks like the copy that rotation is making of
// an open one. It must then wait for the original to go, and take over its mark.
func (s *survey) mayBeCopy(file info) bool {
	return slices.ContainsFunc(s.tracks, func(t *track) bool {
		if t.stream == nil || len(t.head) == 0 || !isRotated(t, file) {
			return false
		}
		rotating := s.now.Sub(file.Modified) < linger || t.departed || t.scan.verify() != nil
		return rotating && s.startsLike(file, t.head)
	})
}

// startsLike reports whether a file, which may be half written, agrees with a head as far as it goes.
func (s *survey) startsLike(file info, head []byte) bool {
	other, err := s.in.open(s.disk, file.Name, true)
	if err != nil {
		return true
	}
	defer other.close()
	_, _ = io.CopyN(io.Discard, other, headSize) // It may end anywhere.
	n := min(len(other.head), len(head))
	return bytes.Equal(other.head[:n], head[:n])
}
