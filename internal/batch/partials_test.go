package batch

import "testing"

func TestPartialsAndCreditSurviveEncoding(t *testing.T) {
	body := string(AppendPartials(nil, &Builder{Seed: 1 << 60, Body: []byte("partials")})) + "rest"
	if partials, seed, rest := CutPartials(body); partials != "partials" || seed != 1<<60 || rest != "rest" {
		t.Errorf("got %q, %d, %q", partials, seed, rest)
	}
	credit := Credit{Reached: 1 << 63}
	if got, err := DecodeCredit(AppendCredit(nil, credit)); err != nil || got != credit {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzPartials(f *testing.F) {
	whole := string(AppendPartials(nil, &Builder{Body: []byte("partials")}))
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Fuzz(func(t *testing.T, body string) {
		partials, _, rest := CutPartials(body)
		if len(partials)+len(rest) > len(body) {
			t.Fatalf("%d bytes gave %d and %d", len(body), len(partials), len(rest))
		}
		if r := NewReader(rest, 0, 1); rest != "" && rest[0] == tagPartials && (r.Next() || r.Err() == nil) {
			t.Fatal("damaged partial results were read as a tuple")
		}
	})
}
