package multilang

import (
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// cpuTime returns the processor time that a process group has used, and whether it
// wants more. It asks ps, because the calls that it makes need cgo.
func cpuTime(group int) (total time.Duration, runnable bool) {
	out, _ := exec.Command("/bin/ps", "-o", "time=", "-o", "state=", "-g", strconv.Itoa(group)).Output()
	for field := range strings.FieldsSeq(string(out)) {
		used, _ := time.ParseDuration(strings.Replace(field, ":", "m", 1) + "s")
		total, runnable = total+used, runnable || field[0] == 'R'
	}
	return total, runnable
}
