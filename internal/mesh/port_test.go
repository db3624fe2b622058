package mesh

import (
	"io"
	"net"
	"strings"
	"testing"
)

// from is a connection that seems to come from an address.
type from struct {
	net.Conn
	ip string
}

func (c from) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip)} }

func TestPlainHTTPIsTakenOnlyFromLoopback(t *testing.T) {
	port, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	plain := port.RoutePlain()
	defer plain.Close()
	const request = "GET / HTTP/1.1\r\n\r\n"
	go func() {
		for conn, err := plain.Accept(); err == nil; conn, err = plain.Accept() {
			got, _ := io.ReadAll(io.LimitReader(conn, int64(len(request)))) // The echo shows any failure.
			_, _ = conn.Write(got)
			conn.Close()
		}
	}()
	const refusal = "HTTP/1.0 400"
	for ip, want := range map[string]string{"127.0.0.1": request, "::1": request, "192.0.2.1": refusal, "2001:db8::1": refusal} {
		near, far := net.Pipe()
		go port.admit(t.Context(), from{far, ip})
		if _, err := io.WriteString(near, request); err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(near); !strings.HasPrefix(string(got), want) {
			t.Errorf("%s was answered %q, want %q", ip, got, want)
		}
	}
}
