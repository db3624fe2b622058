//go:build chaos

package fault

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var loopback = []netip.Addr{netip.MustParseAddr("127.0.0.1")}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// harness puts this process under a new folder, and returns how to set its rules.
func harness(t *testing.T) (Folder, func(...Link)) {
	folder, err := NewFolder(t.TempDir())
	check(t, err)
	self = join(folder, Process{Node: "a", PID: os.Getpid()})
	t.Cleanup(func() { self = nil })
	return folder, func(links ...Link) {
		check(t, folder.Set(Rules{Links: links}))
		time.Sleep(2 * poll)
	}
}

func pipe(t *testing.T) (dialled, accepted net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	dialled, err = net.Dial("tcp", l.Addr().String())
	check(t, err)
	accepted, err = l.Accept()
	check(t, err)
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	return Conn(dialled, Data), Conn(accepted, Data)
}

func TestCutStreamHangsAndThenDelivers(t *testing.T) {
	folder, set := harness(t)
	from, to := pipe(t)
	set(Link{ID: 7, From: loopback, To: loopback, Loss: 1})
	_, err := io.WriteString(from, "late")
	check(t, errors.Join(err, from.Close()))

	check(t, to.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if n, err := to.Read(make([]byte, 2)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read through the cut gave %d, %v", n, err)
	}
	for range 3 {
		if _, err := io.WriteString(to, "x"); err != nil {
			t.Fatalf("a reset came through the cut: %v", err)
		}
	}
	set()
	check(t, to.SetReadDeadline(time.Time{}))
	if got, _ := io.ReadAll(to); string(got) != "late" {
		t.Fatalf("after healing, read %q", got)
	}
	if events, _ := folder.Events(); len(events) != 1 || events[0].Rule != 7 {
		t.Fatalf("the events are %+v", events)
	}
}

func TestSlowStreamKeepsItsBytes(t *testing.T) {
	_, set := harness(t)
	from, to := pipe(t)
	set(Link{From: loopback, To: loopback, Delay: 20 * time.Millisecond})
	want, start := strings.Repeat("0123456789", 200_000), time.Now()
	go func() {
		_, _ = io.WriteString(from, want) // The reader would see a failure.
		from.Close()
	}()
	if got, err := io.ReadAll(to); err != nil || string(got) != want || time.Since(start) < 10*time.Millisecond {
		t.Fatalf("read %d of %d bytes in %s: %v", len(got), len(want), time.Since(start), err)
	}
}

func TestDatagramsAreCutByPlane(t *testing.T) {
	_, set := harness(t)
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	defer socket.Close()
	set(Link{From: loopback, To: loopback, Plane: Data, Loss: 1})
	for _, plane := range []Plane{Data, Control} {
		_, err := PacketConn(socket, plane).WriteTo([]byte(plane), socket.LocalAddr())
		check(t, err)
	}
	buf := make([]byte, 16)
	if n, _, err := socket.ReadFrom(buf); err != nil || Plane(buf[:n]) != Control {
		t.Fatalf("the first to arrive is %q: %v", buf[:n], err)
	}
}

func TestPowerLossKeepsOnlyWhatWasSynced(t *testing.T) {
	folder, _ := harness(t)
	dir := t.TempDir()
	write := func(name, text string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("synced.db", "old")
	Synced(filepath.Join(dir, "synced.db"))
	for _, name := range []string{"synced.db", "never.db", "other"} {
		write(name, "newer")
	}
	check(t, folder.LoseUnsynced(dir, func(path string) bool { return filepath.Ext(path) == ".db" }))
	for name, want := range map[string]string{"synced.db": "old", "never.db": "", "other": "newer"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, want %q: %v", name, got, want, err)
		}
	}
}

func TestCrashKillsOneProcess(t *testing.T) {
	if self != nil { // This is the child.
		Point("elsewhere")
		Point("here")
		return
	}
	folder, _ := harness(t)
	check(t, folder.Set(Rules{Crashes: []Crash{{ID: 1, Point: "here", Nodes: []string{"c"}}}}))
	var died []string
	for _, node := range []string{"b", "c", "c"} {
		child := exec.Command(os.Args[0], "-test.run=^TestCrashKillsOneProcess$")
		child.Env = append(child.Environ(), folder.Env(node)...)
		if child.Run() != nil {
			died = append(died, node)
		}
	}
	if p, ok := folder.Crashed(1); !ok || p.Node != "c" || !slices.Equal(died, []string{"c"}) {
		t.Errorf("%v died, and the crash names %+v", died, p)
	}
	if alive, err := folder.Processes(); err != nil || len(alive) != 1 || alive[0].PID != os.Getpid() {
		t.Errorf("the living are %+v: %v", alive, err)
	}
}
