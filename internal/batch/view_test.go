package batch

import "testing"

func TestAViewIsItsBytes(t *testing.T) {
	b := []byte("a word")
	view := View(b[2:5])
	if b[2] = 'f'; view != "for" || View(nil) != "" || View(b[6:]) != "" {
		t.Errorf("got %q", view)
	}
}
