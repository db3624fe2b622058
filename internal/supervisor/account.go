package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spate-stream/spate/internal/workerapi"
)

// An account is the user that workers run as. A nil one is the node's own.
type account syscall.Credential

// lookupAccount finds a user by name or id, and checks that it can reach dir.
func lookupAccount(name, dir string) (*account, error) {
	lookup := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookup = user.LookupId
	}
	u, err := lookup(name)
	if err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("only a node that runs as root can start processes as another user")
	}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseInt(text, 10, 64) // The user nobody is -2 on macOS.
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	a := &account{Uid: ids[0], Gid: ids[1], Groups: ids[1:]}
	return a, a.canEnter(dir)
}

func (a *account) credential() *syscall.Credential { return (*syscall.Credential)(a) }

// canEnter checks the modes of an absolute path and of each folder above it.
func (a *account) canEnter(dir string) error {
	if a == nil || a.Uid == 0 {
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	search := os.FileMode(0o001)
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid == a.Uid {
		search = 0o100
	} else if slices.Contains(a.Groups, owner.Gid) {
		search = 0o010
	}
	if info.Mode()&search == 0 {
		return fmt.Errorf("the user cannot pass through %s; allow that with: chmod a+x %s", dir, dir)
	}
	if parent := filepath.Dir(dir); parent != dir {
		return a.canEnter(parent)
	}
	return nil
}

// inherited lists what a worker gets of its node's environment: the locale, the
// trusted roots, and settings of the Go runtime and of test builds. A name that
// ends in "_" is a prefix.
var inherited = []string{
	"PATH", "TZ", "LANG", "LC_", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"GOMAXPROCS", "GOGC", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR", "QUIC_GO_", "SPATE_CHAOS_",
}

// environment returns a worker's settings, of which the later win.
func environment(node, extra []string, scratch string, memoryLimit int64) []string {
	env := []string{"HOME=" + scratch, "TMPDIR=" + scratch}
	for _, setting := range node {
		name, _, _ := strings.Cut(setting, "=")
		if slices.ContainsFunc(inherited, func(ok string) bool {
			return name == ok || strings.HasSuffix(ok, "_") && strings.HasPrefix(name, ok)
		}) {
			env = append(env, setting)
		}
	}
	if memoryLimit > 0 {
		// The collector works harder near the limit, so garbage alone does not kill.
		env = append(env, fmt.Sprintf("GOMEMLIMIT=%d", memoryLimit/5*4))
	}
	return append(append(env, extra...), workerapi.EnvMode+"="+workerapi.ModeWorker)
}
