// Package connectors lets pipeline files use Kafka, PostgreSQL, Redis and webhooks.
// It is apart from package pipeline so that a program links them only by choice.
package connectors

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/spate-stream/spate/connector/postgres"
	"github.com/spate-stream/spate/connector/redis"
	"github.com/spate-stream/spate/connector/webhook"
	"github.com/spate-stream/spate/pipeline"
	"github.com/spate-stream/spate/topology"
)

// NewRegistry returns the registry of the spate command: pipeline.NewRegistry, and
// every connector.
func NewRegistry() *pipeline.Registry {
	r := pipeline.NewRegistry()
	pipeline.AddSpout(r, "kafka", "Reads Kafka topics.", planKafkaSpout)
	pipeline.AddSpout(r, "redis", "Follows a Redis stream.", planRedisSpout)
	pipeline.AddBolt(r, "kafka", "Publishes each tuple to a Kafka topic.", planKafkaSink)
	pipeline.AddBolt(r, "postgres", "Inserts or upserts a row for each tuple, exactly once.", planPostgres)
	pipeline.AddBolt(r, "redis", "Adds to a Redis stream, or sets a key, for each tuple.", planRedisSink)
	pipeline.AddBolt(r, "webhook", "Posts each tuple as a JSON object.", planWebhook)
	return r
}

type server struct {
	URL      pipeline.Setting `yaml:"url,required" doc:"The server's URL with no password, or a secret that holds all of it."`
	Password pipeline.Secret  `yaml:"password" doc:"The password, as {env: NAME} or {file: PATH}."`
}

// address returns what gives the URL, with the password in it.
func (c *server) address(s *pipeline.Step, schemes ...string) func() (string, error) {
	checkURL(s, &c.URL, schemes...)
	return func() (string, error) {
		address, err := c.URL.Get()
		if err != nil || !c.Password.Given() {
			return address, err
		}
		u, err := url.Parse(address)
		if err != nil {
			return "", errors.New("the url cannot be read") // Its error would show the secret.
		}
		password, err := c.Password.Get()
		u.User = url.UserPassword(u.User.Username(), password)
		return u.String(), err
	}
}

func checkURL(s *pipeline.Step, setting *pipeline.Setting, schemes ...string) {
	if setting.Secret.Given() {
		return
	}
	for _, scheme := range schemes {
		if _, err := url.Parse(setting.Text); err == nil && strings.HasPrefix(setting.Text, scheme+"://") {
			return
		}
	}
	s.Mistake(setting, "this is not a URL that starts with %s://", strings.Join(schemes, ":// or "))
}

type postgresSettings struct {
	server
	Table  string   `yaml:"table,required" doc:"The table, which must exist."`
	Schema string   `yaml:"schema" doc:"The table's schema. The default is the search path's."`
	Key    []string `yaml:"key" doc:"Upserts: a row replaces the one that is equal in these columns, which need a unique index."`
	Fields []string `yaml:"fields" doc:"The fields to write, each to the column of its name. The default is all."`
}

func planPostgres(s *pipeline.Step, c *postgresSettings) pipeline.Bolt {
	table := postgres.Table{URL: c.address(s, "postgres", "postgresql"), Schema: c.Schema, Name: c.Table, Key: c.Key}
	s.ReadColumns(&c.Fields)
	s.ReadEach(c.Key)
	return pipeline.Bolt{Key: c.Key, New: func(l pipeline.Layout) topology.Bolt {
		table.Columns = l.In
		s.Check(c, table.Validate())
		return postgres.Sink(table)
	}}
}

type redisSpoutSettings struct {
	server
	Stream  string `yaml:"stream,required" doc:"The stream's key."`
	IDField string `yaml:"id_field" doc:"A field for each entry's id."`
	Start   string `yaml:"start" enum:"earliest,latest" doc:"Where a new topology starts. The default is earliest."`
}

func planRedisSpout(s *pipeline.Step, c *redisSpoutSettings) pipeline.Spout {
	source := redis.Source{URL: c.address(s, "redis", "rediss", "unix"), Stream: c.Stream, Latest: c.Start == "latest"}
	emits := func() []string { return source.Emits() } //nolint:gocritic // A method value would copy source now.
	return pipeline.Spout{Output: pipeline.Output{Fields: named(c.IDField), Open: true}, Emits: emits, New: func(fields []string) topology.Spout {
		source.IDField = c.IDField
		source.Fields = split(fields, &source.IDField)
		s.Check(c, source.Validate())
		return redis.Spout(source)
	}}
}

type redisSinkSettings struct {
	server
	Stream string        `yaml:"stream" doc:"The stream to add to."`
	MaxLen int           `yaml:"max_len" doc:"Trims the stream to about this many entries."`
	Key    []string      `yaml:"key" doc:"The fields whose values, joined by colons, are the key to set."`
	Prefix string        `yaml:"prefix" doc:"What each key starts with."`
	Value  string        `yaml:"value" doc:"The field to store as a string. Without it, each key is a hash."`
	TTL    time.Duration `yaml:"ttl" doc:"How long a key lasts after it was last set."`
	Fields []string      `yaml:"fields" doc:"The fields of each entry or hash. The default is all."`
}

func planRedisSink(s *pipeline.Step, c *redisSinkSettings) pipeline.Bolt {
	address := c.address(s, "redis", "rediss", "unix")
	ofKeys := s.Given(&c.Key) || s.Given(&c.Prefix) || s.Given(&c.Value) || s.Given(&c.TTL)
	if ofKeys == (s.Given(&c.Stream) || s.Given(&c.MaxLen)) {
		s.Mistake(c, "it writes either a stream, with stream and max_len, or keys, with key, prefix, value and ttl")
	}
	if c.Value != "" {
		s.Read(&c.Value)
	} else {
		s.ReadColumns(&c.Fields)
	}
	s.ReadEach(c.Key)
	return pipeline.Bolt{Key: c.Key, Exact: true, New: func(l pipeline.Layout) topology.Bolt {
		if ofKeys {
			keys := redis.Keys{URL: address, Prefix: c.Prefix, Key: c.Key, Value: c.Value, TTL: c.TTL}
			s.Check(c, keys.Validate())
			return redis.KeySink(keys)
		}
		stream := redis.Stream{URL: address, Stream: c.Stream, Fields: l.In, MaxLen: int64(c.MaxLen)}
		s.Check(c, stream.Validate())
		return redis.StreamSink(stream)
	}}
}

type webhookSettings struct {
	URL         pipeline.Setting                 `yaml:"url,required,short" doc:"An http or https address, or a secret that holds one."`
	Headers     pipeline.Named[pipeline.Setting] `yaml:"headers" doc:"Headers to add to each request, written out or as secrets."`
	Timeout     time.Duration                    `yaml:"timeout" doc:"Bounds one request. The default is 30s."`
	Concurrency int                              `yaml:"concurrency" min:"1" doc:"How many requests a task may have open. The default of 1 keeps their order."`
	Fields      []string                         `yaml:"fields" doc:"The fields to post. The default is all."`
}

func planWebhook(s *pipeline.Step, c *webhookSettings) pipeline.Bolt {
	checkURL(s, &c.URL, "https", "http")
	s.ReadRecords(c.Fields)
	endpoint := webhook.Endpoint{URL: c.URL.Get, Headers: s.Resolvers(c.Headers), Timeout: c.Timeout, Concurrency: c.Concurrency}
	s.Check(c, endpoint.Validate())
	return pipeline.Bolt{Exact: true, New: func(pipeline.Layout) topology.Bolt { return webhook.Sink(endpoint) }}
}
