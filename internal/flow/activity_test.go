package flow

import (
	"testing"
	"time"
)

func TestEachMomentOfATaskIsCountedOnce(t *testing.T) {
	start := time.Now().Add(-time.Hour)
	at := func(minute time.Duration) time.Time { return start.Add(minute * time.Minute) }
	var a Activity
	a.sending(7, at(1)) // A flush, outside any call.
	a.sending(0, at(3))
	a.Enter(at(10))
	a.Enter(at(11))
	a.sending(7, at(14))
	a.Enter(at(20)) // A manual bolt may send while it is called.
	a.sending(0, at(22))
	a.sending(9, at(38))
	if got := a.Spent(); got.Worked != 20*time.Minute || got.Waited != 10*time.Minute || got.On != 9 || got.Lasted < 22*time.Minute {
		t.Errorf("got %+v", got)
	}
}
