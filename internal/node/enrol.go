package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/consensus"
	"github.com/spate-stream/spate/internal/catalog"
	"github.com/spate-stream/spate/internal/membership"
	"github.com/spate-stream/spate/internal/mesh"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/nodeapi"
	"github.com/spate-stream/spate/internal/pki"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/uplink"
)

// namePatience is how long a joining node waits for its namesake to be found down.
const namePatience = 8 * time.Second

func randomName(length int) string { return strings.ToLower(rand.Text()[:length]) }

// newMember names a node that has yet to found or join.
func newMember(cfg Config) (member, error) {
	name := cfg.Name
	if name == "" {
		host, err := os.Hostname()
		if err != nil {
			return member{}, fmt.Errorf("give the node a name: %w", err)
		}
		name, _, _ = strings.Cut(host, ".")
	}
	n := catalog.Node{Name: meta.NodeName(name), ID: catalog.NodeID(randomName(16))}
	problems := []error{meta.CheckName(name)}
	for _, role := range cfg.Roles {
		switch role {
		case client.RoleMaster:
			n.Master = true
		case client.RoleWorker:
			n.Worker = true
		default:
			problems = append(problems, fmt.Errorf("a role is master or worker, and not %q", role))
		}
	}
	return member{Node: n}, errors.Join(problems...)
}

// Found makes cfg.Dir the first node of a new cluster, which Run then starts. It
// refuses a directory that already holds a node.
func Found(cfg Config, f Founding) (Founded, error) {
	f.Cluster, f.Copies = cmp.Or(f.Cluster, "spate-"+randomName(6)), cmp.Or(f.Copies, DefaultCopies)
	m, err := newMember(cfg)
	problems := []error{err, meta.CheckName(f.Cluster)}
	if !slices.Contains([]int{1, 3, 5}, f.Copies) {
		problems = append(problems, fmt.Errorf("a log has 1, 3 or 5 copies, and not %d", f.Copies))
	}
	if len(cfg.Roles) == 0 {
		m.Node.Master, m.Node.Worker = true, true
	} else if !m.Node.Master {
		problems = append(problems, errors.New("the first node must be a master"))
	}
	if err := errors.Join(problems...); err != nil {
		return Founded{}, err
	}
	dir, err := openDirectory(cfg.Dir)
	if err != nil {
		return Founded{}, err
	}
	defer dir.close()
	if _, err := os.Stat(dir.file(memberFile)); !errors.Is(err, fs.ErrNotExist) {
		return Founded{}, fmt.Errorf("%s already holds a node; start it with `spate node`, or found the cluster in an empty directory", dir.path)
	}
	port, err := m.listen(cfg)
	if err != nil {
		return Founded{}, err
	}
	port.Close()

	ca, err := pki.NewCA(f.Cluster)
	if err != nil {
		return Founded{}, err
	}
	creds, err := ca.Issue(nodeapi.Identity(m.Node), pki.NodeLifetime, m.host())
	if err != nil {
		return Founded{}, err
	}
	if m.Authority, err = ca.Marshal(); err != nil {
		return Founded{}, err
	}
	m.Cluster, m.GossipKey, m.Seeds = f.Cluster, make([]byte, membership.KeySize), []catalog.Node{m.Node}
	_, _ = rand.Read(m.GossipKey) // It never fails.
	founded, tokens := m.keys(ca.Certificate())
	first := catalog.Command{Time: time.Now().UTC(), Found: &catalog.Found{Cluster: f.Cluster, Copies: f.Copies, Node: m.Node, Tokens: tokens}}
	first.Found.Node.Presence = presence(m, dir, "")
	if err := dir.retire(); err != nil {
		return Founded{}, err
	}
	if err := consensus.Found(dir.file(raftDir), string(m.Node.ID), first, cmp.Or(cfg.Log, slog.Default())); err != nil {
		return Founded{}, err
	}
	state, _ := catalog.Apply(nil, first)
	return founded, dir.enrol(m, creds, state)
}

// keys makes an admin token and a join token for a cluster whose only master is m.
func (m member) keys(ca []byte) (Founded, []catalog.Token) {
	admin, join := nodeapi.NewSecret(), nodeapi.NewSecret()
	nodes := []string{m.Node.Addr}
	founded := Founded{
		Context:   client.Context{Cluster: m.Cluster, Nodes: nodes, CA: string(pki.EncodePEM(ca)), Token: admin},
		JoinToken: nodeapi.Invitation{Pin: pki.Pin(ca), Nodes: nodes, Secret: join}.Encode(),
	}
	note := "made on " + string(m.Node.Name)
	return founded, []catalog.Token{
		catalog.NewToken(admin, client.ScopeAdmin, note, time.Now(), 0),
		catalog.NewToken(join, client.ScopeJoin, note, time.Now(), client.DefaultJoinTTL),
	}
}

// retire moves aside the Raft files of an earlier identity, if there are any.
func (d *directory) retire() error {
	if _, err := os.Stat(d.file(raftDir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.Rename(d.file(raftDir), d.file(raftDir+".before-"+time.Now().UTC().Format("20060102T150405.000")))
}

func (d *directory) enrol(m member, creds *pki.Credentials, state *catalog.State) error {
	err := errors.Join(
		// The spares of an earlier identity must not outlive it.
		os.RemoveAll(d.file(memberFile+spareSuffix)), os.RemoveAll(d.file(credentialsFile+spareSuffix)),
		creds.Save(d.file(credentialsFile)), d.write(caFile, pki.EncodePEM(creds.CA()), 0o644), save(d, viewFile, state),
	)
	if err != nil {
		return err
	}
	return save(d, memberFile, m)
}

// join has the cluster admit m, and records it. It waits for the cluster for as
// long as ctx lasts.
func (m *member) join(ctx context.Context, token string, dir *directory, port *mesh.Port, log *slog.Logger) error {
	invitation, err := nodeapi.ParseInvitation(token)
	if err != nil {
		return err
	}
	creds, err := pki.NewCredentials()
	if err != nil {
		return err
	}
	application := nodeapi.Application{Token: invitation.Secret, Node: m.Node, Request: creds.Request()}
	application.Node.Presence = presence(*m, dir, "")
	admission, err := apply(ctx, invitation, application, port, log)
	if err != nil {
		return fmt.Errorf("join the cluster: %w", err)
	}
	if err := creds.Install(admission.Certificate.Leaf, admission.Certificate.CA); err != nil {
		return err
	}
	id := creds.Identity()
	m.Node.Master, m.Node.Worker = id.Master, id.Worker
	m.Cluster, m.GossipKey, m.Authority, m.Seeds = admission.State.Cluster, admission.GossipKey, admission.Authority, admission.State.Masters()
	if err := dir.retire(); err != nil {
		return err
	}
	return dir.enrol(*m, creds, admission.State)
}

func apply(ctx context.Context, invitation nodeapi.Invitation, application nodeapi.Application, port *mesh.Port, log *slog.Logger) (nodeapi.Admission, error) {
	config := pki.PinnedConfig(invitation.Pin)
	caller := mesh.HTTPClient(func(ctx context.Context, addr string) (*tls.Conn, error) {
		return port.Dial(ctx, addr, mesh.HTTP, config)
	})
	defer caller.CloseIdleConnections()
	var refusedSince time.Time
	began, complainAfter := time.Now(), 2*time.Second
	for tries, strangers := 0, 0; ; tries++ {
		addr := invitation.Nodes[tries%len(invitation.Nodes)]
		admission, err := nodeapi.Join.Call(ctx, rpc.Target{Client: caller, URL: "https://" + addr}, application)
		if strangers++; !errors.Is(err, pki.ErrStranger) {
			strangers = 0
		}
		if rpc.CodeOf(err) == rpc.Conflict && refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		switch {
		case strangers == len(invitation.Nodes):
			return admission, fmt.Errorf("the token is for another cluster than the one at %s", addr)
		case rpc.CodeOf(err) == rpc.Conflict && time.Since(refusedSince) < namePatience:
		case !rpc.Temporary(err):
			return admission, err
		}
		if time.Since(began) > complainAfter {
			complainAfter += 10 * time.Second
			log.Warn("waiting to join the cluster", "error", err)
		}
		if !uplink.Pause(ctx, min(20*time.Millisecond+time.Since(began)/20, 500*time.Millisecond)) {
			return admission, ctx.Err()
		}
	}
}

// Recover makes the stopped master in dir the cluster's only one, after a
// majority of masters was lost for good. The other masters are removed, and
// must join again as new nodes. It returns a new admin context and
// join token.
func Recover(path string) (Founded, error) {
	m, err := loadMember(path)
	if err != nil {
		return Founded{}, err
	}
	if !m.Node.Master {
		return Founded{}, fmt.Errorf("the node %s is not a master; recover on a master that survived", m.Node.Name)
	}
	dir, err := openDirectory(path)
	if err != nil {
		return Founded{}, err
	}
	defer dir.close()
	ca, err := pki.ParseCA(m.Authority)
	if err != nil {
		return Founded{}, err
	}
	founded, tokens := m.keys(ca.Certificate())
	last := catalog.Command{Time: time.Now().UTC(), Recover: &catalog.Recover{Survivor: m.Node.ID, Tokens: tokens}}
	state, err := consensus.Recover(dir.file(raftDir), string(m.Node.ID), catalog.Apply, last, slog.Default())
	if err != nil {
		return Founded{}, err
	}
	if _, ok := state.NodeByID(m.Node.ID); !ok {
		return Founded{}, fmt.Errorf("the master %s had not caught up, or was removed; recover on another", m.Node.Name)
	}
	for _, n := range state.SortedNodes(func(n catalog.Node) bool { return n.ID != m.Node.ID }) {
		founded.Context.Nodes = append(founded.Context.Nodes, n.Addr)
	}
	return founded, save(dir, viewFile, state.Shared())
}
