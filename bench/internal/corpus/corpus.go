// Package corpus holds the text that word count reads, and the answer that it must give.
package corpus

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Text is what is known of an input.
type Text struct {
	Lines, Words int
	counts       map[string]int64
}

// Count reads a text as word count must: split on white space, with no word changed.
func Count(text string) (Text, error) {
	if !utf8.ValidString(text) {
		return Text{}, errors.New("it is not UTF-8, so Java and Go would read different words; convert it with iconv")
	}
	t := Text{counts: map[string]int64{}}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		t.Lines++
		for word := range strings.FieldsSeq(line) {
			t.Words++
			t.counts[word]++
		}
	}
	if t.Words == 0 {
		return Text{}, errors.New("it has no words")
	}
	return t, nil
}

// Distinct returns the number of different words.
func (t Text) Distinct() int { return len(t.counts) }

// Passes returns how many passes over the text make at least so many words.
func (t Text) Passes(words int) int { return (words + t.Words - 1) / t.Words }

// Check returns an error unless output has exactly one line of word, tab and
// count for each word, in any order, with the counts of so many passes.
func (t Text) Check(output string, passes int) error {
	seen := make(map[string]bool, len(t.counts))
	for line := range strings.Lines(output) {
		word, count, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		want := t.counts[word] * int64(passes)
		switch {
		case want == 0:
			return fmt.Errorf("%q is not in the input", word)
		case seen[word]:
			return fmt.Errorf("%q is listed twice", word)
		case count != strconv.FormatInt(want, 10):
			return fmt.Errorf("%q has the count %q, not %d", word, count, want)
		}
		seen[word] = true
	}
	if missing := len(t.counts) - len(seen); missing > 0 {
		return fmt.Errorf("%d of %d words are missing", missing, len(t.counts))
	}
	return nil
}
