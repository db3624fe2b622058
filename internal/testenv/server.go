package testenv

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Password is that of every server here.
const Password = "correct-horse"

const patience = time.Minute

// A Server is a database on a loopback port, which lasts until its test ends.
// Its methods belong in the test's goroutine.
type Server struct {
	// URL is the connection string, with the password.
	URL string
	// Addr is the host and port.
	Addr string

	t    T
	dir  string
	args []string
	user *syscall.Credential
	// halt makes the server exit at once, saving nothing.
	halt  syscall.Signal
	ready func() bool

	cmd    *exec.Cmd
	exited chan struct{}
}

func newServer(t T) (s *Server, port string) {
	t.Helper()
	// The parent of t.TempDir is closed to other users.
	dir, err := os.MkdirTemp("", "spate-server-")
	if err != nil {
		t.Fatal(err)
	}
	port = strconv.Itoa(FreePort(t))
	s = &Server{t: t, dir: dir, Addr: net.JoinHostPort("127.0.0.1", port)}
	t.Cleanup(func() {
		s.Kill()
		os.RemoveAll(dir)
	})
	return s, port
}

// StartPostgres starts PostgreSQL with an empty database, whose owner is a superuser.
func StartPostgres(t T) *Server {
	t.Helper()
	bin := postgresBin(t)
	s, port := newServer(t)
	s.URL = fmt.Sprintf("postgres://spate:%s@%s/postgres?sslmode=disable", Password, s.Addr)
	data, passwordFile := filepath.Join(s.dir, "data"), filepath.Join(s.dir, "password")
	s.must(os.WriteFile(passwordFile, []byte(Password), 0o644))
	if os.Geteuid() == 0 {
		s.dropRoot()
	}
	initdb := s.command(filepath.Join(bin, "initdb"), "-D", data, "-U", "spate", "--pwfile", passwordFile, "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	// What is written survives a kill without fsync, and the machine stays up.
	s.args = []string{filepath.Join(bin, "postgres"), "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "shared_buffers=16MB"}
	s.halt = syscall.SIGQUIT
	s.ready = func() bool {
		status, _ := os.ReadFile(filepath.Join(data, "postmaster.pid"))
		return strings.HasPrefix(string(status), strconv.Itoa(s.cmd.Process.Pid)+"\n") && strings.Contains(string(status), "\nready")
	}
	s.Start()
	return s
}

// postgresBin returns the folder of the server's programs, which Debian keeps off the PATH.
func postgresBin(t T) string {
	t.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(Program(t, "initdb"))
}

// dropRoot makes the server run as nobody, since PostgreSQL refuses root.
func (s *Server) dropRoot() {
	s.t.Helper()
	nobody, err := user.Lookup("nobody")
	s.must(err)
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.must(os.Chown(s.dir, uid, gid))
	s.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// StartRedis starts Redis with an append-only file, so that it keeps its data when killed.
func StartRedis(t T) *Server {
	t.Helper()
	program := Program(t, "redis-server")
	s, port := newServer(t)
	s.URL = fmt.Sprintf("redis://:%s@%s", Password, s.Addr)
	s.args = []string{program, "--bind", "127.0.0.1", "--port", port, "--requirepass", Password, "--save", "", "--appendonly", "yes", "--appendfsync", "no"}
	s.halt = syscall.SIGKILL
	s.ready = func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			return false
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		fmt.Fprintf(conn, "AUTH %s\r\nPING\r\n", Password)
		lines := bufio.NewScanner(conn)
		lines.Scan() // The answer to AUTH.
		return lines.Scan() && lines.Text() == "+PONG"
	}
	s.Start()
	return s
}

// Secret returns the URL, in the form that connectors take.
func (s *Server) Secret() (string, error) { return s.URL, nil }

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user}
	dieWithParent(cmd.SysProcAttr, s.halt)
	return cmd
}

// Start starts a server that was killed, with its port and its data, and returns
// once it answers.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	defer log.Close()
	cmd, exited := s.command(s.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	s.must(cmd.Start())
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The log says more.
		close(exited)
	}()
	for deadline := time.After(patience); !s.ready(); {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		out, _ := os.ReadFile(log.Name())
		s.t.Fatalf("%s did not start:\n%s", s.args[0], out)
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(s.halt) // It may have exited.
		<-s.exited
		s.cmd = nil
	}
}
