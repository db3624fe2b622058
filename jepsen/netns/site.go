package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A site is machines on one switch. The switch is a bridge in the operator's
// machine, so nothing at the site has a route to anywhere else.
type site struct {
	spate, dir string
	operator   *machine
	machines   []*machine
}

// A machine is a network namespace with one address, and a folder for its disk.
type machine struct {
	name, namespace, addr, disk string
	spate                       string
	node                        *exec.Cmd // nil unless it runs
}

func (s *site) open() (err error) {
	if s.dir, err = os.MkdirTemp("", "spate-netns-"); err != nil {
		return err
	}
	if s.operator, err = s.newMachine("you"); err != nil {
		return err
	}
	return s.operator.ip("link add switch type bridge", "addr add "+s.operator.addr+"/24 dev switch", "link set switch up")
}

func (s *site) newMachine(name string) (*machine, error) {
	m := &machine{
		name: name, namespace: filepath.Base(s.dir) + "-" + name, spate: s.spate,
		addr: fmt.Sprintf("192.0.2.%d", len(s.machines)+1), disk: filepath.Join(s.dir, name),
	}
	if err := ip("netns", "add", m.namespace); err != nil {
		return nil, err
	}
	s.machines = append(s.machines, m)
	return m, errors.Join(os.Mkdir(m.disk, 0o700), m.ip("link set lo up"))
}

// rack adds an empty machine, and plugs it into the switch.
func (s *site) rack(name string) (*machine, error) {
	m, err := s.newMachine(name)
	if err != nil {
		return nil, err
	}
	return m, errors.Join(
		s.operator.ip("link add to-"+name+" type veth peer name eth0 netns "+m.namespace, "link set to-"+name+" master switch up"),
		m.ip("addr add "+m.addr+"/24 dev eth0", "link set eth0 up"),
	)
}

func (s *site) close() (err error) {
	for _, m := range s.machines {
		m.kill()
		err = errors.Join(err, ip("netns", "delete", m.namespace))
	}
	// A worker that is dying may still add a file, so the second try is the one that counts.
	_ = os.RemoveAll(s.dir)
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *site) showLogs() {
	for _, m := range s.machines {
		if log, err := os.ReadFile(m.disk + ".log"); err == nil {
			fmt.Fprintf(os.Stderr, "\nThe log of %s ends:\n%s", m.name, log[max(0, len(log)-3<<10):])
		}
	}
}

func ip(args ...string) error {
	if out, err := exec.Command("ip", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return nil
}

func (m *machine) ip(commands ...string) error {
	for _, command := range commands {
		if err := ip(strings.Fields("-n " + m.namespace + " " + command)...); err != nil {
			return err
		}
	}
	return nil
}

// command returns a run of spate on the machine. The ip command becomes it, under the same pid.
func (m *machine) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ip", append([]string{"netns", "exec", m.namespace, m.spate}, args...)...)
	cmd.Dir, cmd.Env = m.disk, []string{"PATH=" + os.Getenv("PATH"), "SPATE_CONTEXT=context.yaml"}
	return cmd
}

// shown is command for one that the operator types, and watches.
func (m *machine) shown(ctx context.Context, args ...string) *exec.Cmd {
	fmt.Printf("%s$ spate %s\n", m.name, strings.Join(args, " "))
	cmd := m.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
	return cmd
}

// start runs a node, as a service manager would.
func (m *machine) start(ctx context.Context, flags ...string) error {
	log, err := os.OpenFile(m.disk+".log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := m.shown(ctx, append([]string{"node", "--dir", "data"}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Args = append(cmd.Args, "--stop-with-stdin") // so that it ends with this process, however that does
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.node = cmd
	return nil
}

// stop fails unless the node ends in good order.
func (m *machine) stop() error {
	node := m.node
	m.node = nil
	return errors.Join(node.Process.Signal(syscall.SIGTERM), node.Wait())
}

func (m *machine) kill() {
	if m.node != nil {
		_, _ = m.node.Process.Kill(), m.node.Wait() // It may have ended already.
		m.node = nil
	}
}

// vanish cuts the cable first, so that no peer hears a connection close.
func (m *machine) vanish() error {
	err := m.ip("link set eth0 down")
	m.kill()
	return errors.Join(err, os.Rename(m.disk, m.disk+".lost"))
}

// copyTo copies a file from the node's directory to another machine.
func (m *machine) copyTo(other *machine, file string) error {
	data, err := os.ReadFile(filepath.Join(m.disk, "data", file))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(other.disk, file), data, 0o600)
}
