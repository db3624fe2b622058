package connectors

import (
	"slices"

	"github.com/spate-stream/spate/connector/kafka"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/pipeline"
	"github.com/spate-stream/spate/topology"
)

type kafkaCluster struct {
	Brokers []string   `yaml:"brokers,required" doc:"One or more addresses, as host:port."`
	TLS     *kafkaTLS  `yaml:"tls" doc:"Turns on TLS; true trusts the system's authorities."`
	SASL    *kafkaSASL `yaml:"sasl" doc:"A login."`
}

type kafkaTLS struct {
	Enabled    bool   `yaml:"enabled,short" doc:"Whether to use TLS. The default is true."`
	CAFile     string `yaml:"ca_file" doc:"A PEM file on each node, with the authorities to trust."`
	CertFile   string `yaml:"cert_file" doc:"A PEM file on each node, with the client's certificate."`
	KeyFile    string `yaml:"key_file" doc:"A PEM file on each node, with the client's key."`
	ServerName string `yaml:"server_name" doc:"The name to expect of every broker, in place of its host."`
}

type kafkaSASL struct {
	Mechanism string          `yaml:"mechanism,required" enum:"plain,scram-sha-256,scram-sha-512" doc:"How to log in."`
	User      string          `yaml:"user,required" doc:"The user's name."`
	Password  pipeline.Secret `yaml:"password,required" doc:"The password, as {env: NAME} or {file: PATH}."`
}

func (c *kafkaCluster) plan(s *pipeline.Step) kafka.Cluster {
	cluster := kafka.Cluster{Brokers: c.Brokers}
	if t := c.TLS; t != nil && (t.Enabled || !s.Given(&t.Enabled)) {
		cluster.TLS = &kafka.TLS{CAFile: s.SecretPath(t.CAFile), CertFile: s.SecretPath(t.CertFile), KeyFile: s.SecretPath(t.KeyFile), ServerName: t.ServerName}
	}
	if login := c.SASL; login != nil {
		cluster.SASL = &kafka.SASL{Mechanism: login.Mechanism, User: login.User, Password: login.Password.Get}
	}
	return cluster
}

type kafkaSpoutSettings struct {
	kafkaCluster
	Topics  []string        `yaml:"topics,required" doc:"One or more topics."`
	Group   string          `yaml:"group" doc:"A consumer group, whose offsets say where to start and then follow the checkpoints."`
	Start   string          `yaml:"start" enum:"earliest,latest" doc:"Where to start a partition that has no offset. The default is earliest."`
	Bounded bool            `yaml:"bounded" doc:"Ends the input where the partitions end when the spout starts."`
	Format  pipeline.Format `yaml:"format" doc:"How to read a message's value. The default is jsonl."`
	Meta    struct {
		Key       string `yaml:"key" doc:"A field for the message's key."`
		Time      string `yaml:"time" doc:"A field for its timestamp."`
		Topic     string `yaml:"topic" doc:"A field for its topic."`
		Partition string `yaml:"partition" doc:"A field for its partition."`
		Offset    string `yaml:"offset" doc:"A field for its offset."`
		Headers   string `yaml:"headers" doc:"A field for its headers."`
	} `yaml:"meta" doc:"Names fields for what Kafka knows of each message."`
}

func planKafkaSpout(s *pipeline.Step, c *kafkaSpoutSettings) pipeline.Spout {
	f, output := s.Reader(&c.Format, format.JSONL{})
	in := kafka.Input{Cluster: c.plan(s), Topics: c.Topics, Group: c.Group, Latest: c.Start == "latest", Bounded: c.Bounded, Format: f, Meta: kafka.Meta(c.Meta)}
	m := &in.Meta
	output.Fields = slices.Concat(output.Fields, named(m.Key, m.Time, m.Topic, m.Partition, m.Offset, m.Headers))
	emits := func() []string { return in.Emits() } //nolint:gocritic // A method value would copy in now.
	return pipeline.Spout{Output: output, Emits: emits, New: func(fields []string) topology.Spout {
		in.Fields = split(fields, &m.Key, &m.Time, &m.Topic, &m.Partition, &m.Offset, &m.Headers)
		s.Check(c, in.Validate())
		return kafka.Spout(in)
	}}
}

// named returns the names that are not empty.
func named(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// split clears each of a spout's own fields that is not wanted, and returns the
// other wanted fields, which are the record's.
func split(wanted []string, own ...*string) []string {
	rest := slices.Clone(wanted)
	for _, name := range own {
		if i := slices.Index(rest, *name); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		} else {
			*name = ""
		}
	}
	return rest
}

type kafkaSinkSettings struct {
	kafkaCluster
	Topic  string          `yaml:"topic,required" doc:"The topic."`
	Key    string          `yaml:"key" doc:"The field that is each message's key, and picks its partition."`
	Format pipeline.Format `yaml:"format" doc:"How to write a message's value. The default is jsonl."`
	Fields []string        `yaml:"fields" doc:"The fields to write. The default is all."`
}

func planKafkaSink(s *pipeline.Step, c *kafkaSinkSettings) pipeline.Bolt {
	out := kafka.Output{Cluster: c.plan(s), Topic: c.Topic, Key: c.Key, Format: s.Writer(&c.Format, &c.Fields), Fields: c.Fields}
	if c.Key != "" {
		s.Read(&c.Key)
	}
	return pipeline.Bolt{Key: named(c.Key), Exact: len(c.Fields) == 0, New: func(pipeline.Layout) topology.Bolt {
		s.Check(c, out.Validate())
		return kafka.Sink(out)
	}}
}
