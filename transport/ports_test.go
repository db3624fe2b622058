package transport

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

func TestARangeOfPortsIsKeptTo(t *testing.T) {
	for _, text := range []string{"7421", "0-5", "9-8", "1-70000", "1-2x"} {
		if _, err := ParsePorts(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
	taken, err := Ports{}.bind("127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	ports, err := ParsePorts(fmt.Sprintf("%d-%[1]d", taken.LocalAddr().(*net.UDPAddr).Port))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ports.bind("127.0.0.1"); err == nil || !strings.Contains(err.Error(), "--worker-ports") {
		t.Fatalf("binding a range that is in use gave %v", err)
	}
}
