// Package kafka starts a real Kafka broker for tests, in KRaft mode, on loopback.
package kafka

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spate-stream/spate/internal/testenv"
)

// User logs in at SecureAddr, with testenv.Password.
const User = "spate"

const properties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[3]s
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://%[1]s,SASL_SSL://%[2]s,CONTROLLER://%[3]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=data
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=2097152
log.cleaner.backoff.ms=100
auto.create.topics.enable=false
broker.heartbeat.interval.ms=200
broker.session.timeout.ms=3000
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
ssl.keystore.type=PEM
ssl.keystore.location=server.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[4]s="%[5]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// A Broker is a cluster of one.
type Broker struct {
	// Addr takes anyone, in clear text. SecureAddr needs TLS and SASL.
	Addr, SecureAddr string
	// CAFile has the certificate of SecureAddr.
	CAFile string

	dir  string
	java []string
	// The broker is killed when leash is closed, as it is when this process dies.
	leash io.Closer
	cmd   *exec.Cmd
}

// Start starts a broker that lasts until its test ends.
func Start(t testenv.T) *Broker {
	t.Helper()
	b := &Broker{}
	t.Cleanup(b.close)
	b.start(t)
	return b
}

var shared struct {
	sync.Mutex
	broker Broker
}

// Shared returns one broker for all of a package's tests, whose TestMain must call CloseShared.
func Shared(t testenv.T) *Broker {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.broker.cmd == nil {
		shared.broker.close()
		shared.broker.start(t)
	}
	return &shared.broker
}

// CloseShared stops the shared broker, and removes its files.
func CloseShared() { shared.broker.close() }

func (b *Broker) start(t testenv.T) {
	t.Helper()
	b.java = []string{
		testenv.Program(t, "java"), "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-cp", filepath.Join(testenv.Cached(t, "kafka"), "*"),
	}
	var err error
	if b.dir, err = os.MkdirTemp("", "spate-kafka-"); err != nil { // It may outlast the test.
		t.Fatal(err)
	}
	address := func() string { return fmt.Sprint("127.0.0.1:", testenv.FreePort(t)) }
	b.Addr, b.SecureAddr, b.CAFile = address(), address(), filepath.Join(b.dir, "ca.pem")
	config := fmt.Appendf(nil, properties, b.Addr, b.SecureAddr, address(), User, testenv.Password)
	if err := errors.Join(os.WriteFile(filepath.Join(b.dir, "server.properties"), config, 0o600), b.certify()); err != nil {
		t.Fatal(err)
	}
	login := fmt.Sprintf("=[name=%s,password=%s]", User, testenv.Password)
	format := b.command(slices.Concat(b.java, []string{
		"kafka.tools.StorageTool", "format", "-t", "c3BhdGUtdGVzdC1rYWZrYQ", "-c", "server.properties",
		"-S", "SCRAM-SHA-256" + login, "-S", "SCRAM-SHA-512" + login,
	}))
	if out, err := format.CombinedOutput(); err != nil {
		t.Fatalf("format Kafka's storage: %v\n%s", err, out)
	}
	b.Restart(t)
}

func (b *Broker) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kafka"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	both := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public...)
	return errors.Join(certErr, keyErr, os.WriteFile(b.CAFile, public, 0o600), os.WriteFile(filepath.Join(b.dir, "server.pem"), both, 0o600))
}

func (b *Broker) command(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = b.dir
	return cmd
}

// Restart starts a broker that was killed, with its ports and its data, and
// returns once it serves.
func (b *Broker) Restart(t testenv.T) {
	t.Helper()
	cmd := b.command(slices.Concat([]string{"sh", "-c", `"$@" & read _; kill -9 $!; wait`, "sh"}, b.java, []string{"kafka.Kafka", "server.properties"}))
	var err error
	if b.leash, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	b.cmd = cmd
	client := b.Client(t)
	testenv.Await(t, "Kafka to start", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return client.Ping(ctx) == nil
	})
}

// Kill ends the broker as a crash would.
func (b *Broker) Kill() {
	if b.cmd != nil {
		b.leash.Close()
		_ = b.cmd.Wait() // It can only say that the broker was killed.
		b.cmd = nil
	}
}

func (b *Broker) close() {
	if b.Kill(); b.dir != "" {
		os.RemoveAll(b.dir)
	}
}

// Client returns a client that lasts until the test ends.
func (b *Broker) Client(t testenv.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(b.Addr), kgo.MetadataMinAge(50*time.Millisecond))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// CreateTopic makes a topic, and waits until its partitions serve.
func (b *Broker) CreateTopic(t testenv.T, name string, partitions int32, configs map[string]*string) {
	t.Helper()
	admin := kadm.NewClient(b.Client(t))
	if _, err := admin.CreateTopic(t.Context(), partitions, 1, configs, name); err != nil {
		t.Fatal(err)
	}
	testenv.Await(t, "the topic "+name, func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == int(partitions)
	})
}
