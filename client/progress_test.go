package client

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestProgressCountsWhatIsRead(t *testing.T) {
	var seen []int64
	ctx := WithProgress(t.Context(), func(sent, size int64) { seen = append(seen, sent, size) })
	body, err := io.ReadAll(iotest.OneByteReader(watched(ctx, io.NewSectionReader(strings.NewReader("abc"), 0, 2))))
	if err != nil || string(body) != "ab" || !slices.Equal(seen, []int64{1, 2, 2, 2}) {
		t.Errorf("got %q, %v, with the progress %v", body, err, seen)
	}
}
