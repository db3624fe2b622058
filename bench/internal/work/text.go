package work

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// The shape of a long English book with a paragraph on each line.
const (
	bookLines      = 31_000
	meanLineWords  = 25
	vocabularySize = 32_000

	vowels     = "eeeeaaaoooiiu"
	consonants = "ttttnnnssshhhrrrddllcmwfgypbvk"
)

// Words returns the work of counting a text's words, which white space separates,
// in as many passes as make at least so many. It puts a copy of the text under dir.
func Words(dir, text string, atLeast int) (Work, error) {
	if !utf8.ValidString(text) {
		return Work{}, errors.New("the text is not UTF-8, so Java and Go would read different words; convert it with iconv")
	}
	text = strings.TrimPrefix(text, "\ufeff")
	counts, words := map[string]int{}, 0
	for word := range strings.FieldsSeq(text) {
		counts[word]++
		words++
	}
	if words == 0 {
		return Work{}, errors.New("the text has no words")
	}
	dir, err := os.MkdirTemp(dir, "text-")
	if err != nil {
		return Work{}, err
	}
	passes := (atLeast + words - 1) / words
	w := Work{Job: "wordcount", Input: filepath.Join(dir, "input.txt"), Size: passes, Items: passes * words}
	for word, count := range counts {
		w.want = append(w.want, fmt.Sprintf("%s\t%d", word, count*passes))
	}
	return w, os.WriteFile(w.Input, []byte(text), 0o600)
}

// English returns about 4 MB of English-like text, in which words follow Zipf's
// law and the commonest are the shortest.
func English() string {
	r := random()
	return compose(r, meanLineWords, bookLines, zipf(r, vocabulary(r)))
}

// LongLines returns such text in lines of about 100 KB.
func LongLines() string {
	const joined = 1000
	r := random()
	return compose(r, meanLineWords*joined, bookLines/joined, zipf(r, vocabulary(r)))
}

// Chinese returns text whose words are one to three Han characters, with spaces between them.
func Chinese() string {
	const firstHan, commonHan = 0x4e00, 3500
	r := random()
	words := make([]string, vocabularySize)
	for i := range words {
		for range 1 + r.IntN(3) {
			words[i] += string(firstHan + r.Int32N(commonHan))
		}
	}
	return compose(r, meanLineWords, bookLines, zipf(r, words))
}

// Keys returns text with so many different words, each about twice, in random order.
func Keys(n int) string {
	r := random()
	order, next := r.Perm(2*n), 0
	return compose(r, meanLineWords, 2*n/(meanLineWords-1)+1, func() string {
		next++
		return fmt.Sprint("user", order[next%len(order)]%n)
	})
}

// FirstLines returns the first n lines of a text, going round if it has fewer.
func FirstLines(text string, n int) string {
	lines := strings.Split(text, "\n")
	var first strings.Builder
	for i := range n {
		first.WriteString(lines[i%len(lines)] + "\n")
	}
	return first.String()
}

func compose(r *rand.Rand, meanWords, lines int, word func() string) string {
	var text strings.Builder
	for range lines {
		for left := 5 + r.IntN(2*meanWords-9); left > 0; left-- {
			text.WriteString(word())
			if left > 1 {
				text.WriteByte(' ')
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func zipf(r *rand.Rand, words []string) func() string {
	ranks := rand.NewZipf(r, 1.2, 2.5, uint64(len(words)-1))
	return func() string { return words[ranks.Uint64()] }
}

// vocabulary returns different words, commonest first.
func vocabulary(r *rand.Rand) []string {
	words := make([]string, 0, vocabularySize)
	taken := map[string]bool{}
	for len(words) < vocabularySize {
		length := 2 + int(r.Float64()*(1.5+math.Log1p(float64(len(words)))))
		word := make([]byte, length)
		for i := range word {
			letters := [...]string{consonants, vowels}[i%2]
			word[i] = letters[r.IntN(len(letters))]
		}
		if !taken[string(word)] {
			taken[string(word)] = true
			words = append(words, string(word))
		}
	}
	return words
}
