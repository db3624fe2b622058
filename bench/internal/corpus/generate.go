package corpus

import (
	"math"
	"math/rand/v2"
	"strings"
)

// The shape of a long English book with a paragraph on each line.
const (
	bookLines      = 31_000
	meanLineWords  = 25
	vocabularySize = 32_000

	vowels     = "eeeeaaaoooiiu"
	consonants = "ttttnnnssshhhrrrddllcmwfgypbvk"
)

// Generate returns English-like text that depends only on the seed: about 4 MB,
// in which words follow Zipf's law and the commonest are the shortest.
func Generate(seed uint64) string {
	r := rand.New(rand.NewPCG(seed, 0))
	words := vocabulary(r)
	ranks := rand.NewZipf(r, 1.2, 2.5, vocabularySize-1)
	var text strings.Builder
	for range bookLines {
		for left := 5 + r.IntN(2*meanLineWords-9); left > 0; left-- {
			text.WriteString(words[ranks.Uint64()])
			if left > 1 {
				text.WriteByte(' ')
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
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
