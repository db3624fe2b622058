package node_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
)

func TestABackupRestoresOntoThreeEmptyNodes(t *testing.T) {
	t.Parallel()
	old := trio(t)
	old.deploy()
	old.send(200)
	mine := client.Batch{Producer: "mine", Records: []byte(`{"id":-1}`)}
	must(old.Send(old.ctx(), "recorder", "events", mine))(t)
	must(old.Wait(old.ctx(), "recorder", patience))(t)
	blocked := filepath.Join(old.sink, "blocked")
	check(t, os.WriteFile(blocked, nil, 0o600))
	old.send(300)
	old.kill("c")

	var file bytes.Buffer
	check(t, old.Backup(old.ctx(), &file))
	archive := file.Bytes()
	head, zipped, _ := bytes.Cut(archive, []byte("\n"))
	plain := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(zipped)))(t)))(t)
	token := old.Context().Token
	// The program is the test itself, so only what is made at run time can be looked for.
	key := strings.Split(string(must(os.ReadFile(old.path("a", "credentials.pem")))(t)), "\n")[2]
	for _, secret := range []string{token, string(meta.HashOf([]byte(token))), old.token, key} {
		if bytes.Contains(plain, []byte(secret)) {
			t.Errorf("the backup holds %.12s...", secret)
		}
	}
	read := must(old.CreateToken(old.ctx(), client.TokenRequest{Scope: client.ScopeRead}))(t).Secret
	if status, _ := old.curl("a", read, "GET", "/v1/backup", nil); status != http.StatusForbidden {
		t.Errorf("with a read token, a backup gave %d", status)
	}
	old.kill("a")
	old.kill("b")
	for _, path := range must(filepath.Glob(filepath.Join(old.sink, "seen-*")))(t) {
		check(t, os.Remove(path))
	}
	check(t, os.Remove(blocked))

	c := trio(t)
	c.sink, c.sent = old.sink, old.sent
	// The node does not rely on the client's check, nor on gzip's alone.
	var rezipped bytes.Buffer
	zip := must(gzip.NewWriterLevel(&rezipped, gzip.NoCompression))(t)
	plain[bytes.Index(plain, []byte("mine"))] ^= 1
	must(zip.Write(plain))(t)
	check(t, zip.Close())
	for _, bad := range []struct {
		file  []byte
		cause string
	}{
		{archive[:len(archive)/8], "unexpected EOF"},
		{archive[:len(archive)-1], "unexpected EOF"},
		// Only its start is sent: the node hangs up on a long body that it has refused.
		{slices.Concat(head, []byte("\n"), rezipped.Bytes()[:128<<10]), "a record fails its checksum"},
	} {
		status, reply := c.curl("b", c.Context().Token, "POST", "/v1/restore", bytes.NewReader(bad.file))
		if status != http.StatusBadRequest || !strings.Contains(reply, "damaged or incomplete") || !strings.Contains(reply, bad.cause) {
			t.Errorf("the node answered %d %s, want %q", status, reply, bad.cause)
		}
	}
	_, err := c.Restore(c.ctx(), bytes.NewReader(archive[:100]))
	refused(t, err, client.Invalid, "damaged or incomplete")
	c.eventually("nothing is left of the attempts", func() bool {
		return len(must(filepath.Glob(filepath.Join(c.dir, "*", "logs", "*.db")))(t))+len(must(c.List(c.ctx()))(t)) == 0
	})

	restored := must(c.Restore(c.ctx(), bytes.NewReader(archive)))(t)
	if len(restored.Topologies) != 1 || restored.Topologies[0].State != client.Active || restored.Cluster != old.Context().Cluster {
		t.Fatalf("it restored %+v", restored)
	}
	if waited := must(c.Wait(c.ctx(), "recorder", patience))(t); waited.Ledger != (client.Ledger{Accepted: 501, Completed: 500, DeadLettered: 1}) {
		t.Fatalf("wait gave %+v", waited)
	}
	if seen := c.seen(); len(seen) != 300 || !seen[200] || !seen[499] {
		t.Errorf("the sink got %d records, and not just those after the checkpoint", len(seen))
	}
	if receipt := must(c.Send(c.ctx(), "recorder", "events", mine))(t); receipt.Duplicates != 1 {
		t.Errorf("a producer's repeat gave %+v", receipt)
	}
	check(t, os.WriteFile(filepath.Join(c.sink, "fixed"), nil, 0o600))
	must(c.Redrive(c.ctx(), "recorder"))(t)
	c.eventually("the dead letter is redriven", func() bool { return c.seen()[-1] })
	c.awaitCopies()
	_, err = c.Restore(c.ctx(), bytes.NewReader(archive))
	refused(t, err, client.Conflict, "--purge")
}
