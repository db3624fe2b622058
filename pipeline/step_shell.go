package pipeline

import (
	"strings"
	"time"

	"github.com/spate-stream/spate/multilang"
	"github.com/spate-stream/spate/topology"
)

func addShell(r *Registry) {
	AddSpout(r, "shell", "Runs a spout that speaks Storm's multilang protocol.", planShellSpout)
	AddBolt(r, "shell", "Runs a bolt that speaks Storm's multilang protocol.", planShellBolt)
}

type shellSettings struct {
	Command      []string        `yaml:"command,required" doc:"The program and its arguments. It runs in the pipeline's folder, with no shell."`
	Emits        []string        `yaml:"emits" doc:"The fields of its default stream."`
	Streams      Named[[]string] `yaml:"streams" doc:"Its other streams, and their fields."`
	Env          Named[Setting]  `yaml:"env" doc:"Variables to add to its environment."`
	Conf         Named[Literal]  `yaml:"conf" doc:"Entries to add to the configuration in its handshake."`
	Timeout      time.Duration   `yaml:"timeout" doc:"How long it may be silent and idle while it owes an answer. The default is 30s."`
	StartTimeout time.Duration   `yaml:"start_timeout" doc:"How long it may take to start. The default is 5m."`
}

func (c *shellSettings) plan(s *Step) multilang.Command {
	command := multilang.Command{
		Args: c.Command, Dir: s.Folder(c.Command...), Timeout: c.Timeout, StartTimeout: c.StartTimeout,
		Env: map[string]string{}, Secrets: s.Resolvers(c.Env), Conf: map[string]topology.Value{},
	}
	for _, e := range c.Env {
		if !e.Value.Secret.Given() {
			command.Env[e.Name] = e.Value.Text
			delete(command.Secrets, e.Name)
		}
	}
	for i, e := range c.Conf {
		if command.Conf[e.Name] = e.Value.Value; namesSecret.MatchString(e.Name) {
			s.Mistake(&c.Conf[i].Value, "%s is a secret, which would be stored with the topology; pass it under env, with {env: NAME} or {file: PATH}", e.Name)
		}
	}
	for i := range c.Streams {
		s.checkName(&c.Streams[i].Name)
	}
	if len(c.Command) == 1 && strings.Contains(strings.Split(c.Command[0], "/")[0], " ") {
		s.Mistake(&c.Command, "no shell splits the command; write it as a list: [%s]", strings.Join(strings.Fields(c.Command[0]), ", "))
	}
	s.Check(&c.Command, command.Validate())
	return command
}

type shellSpoutSettings struct {
	shellSettings
	Replays bool `yaml:"replays" doc:"Lets the spout replay what fails, as in Storm, in place of the log. State that it feeds is then not exact."`
}

func planShellSpout(s *Step, c *shellSpoutSettings) Spout {
	command := c.plan(s)
	if len(c.Emits)+len(c.Streams) == 0 {
		s.Mistake(c, "name the fields that the spout emits, with emits")
	}
	plan := Spout{Output: Output{Fields: c.Emits}, Streams: c.Streams}
	plan.New = func([]string) topology.Spout { return multilang.LoggedSpout(command) }
	if c.Replays {
		plan.New = func([]string) topology.Spout { return multilang.Spout(command) }
		plan.Declare = func(spec *topology.SpoutSpec) { spec.Inexact() }
	}
	return plan
}

type shellBoltSettings struct {
	shellSettings
	Fields []string      `yaml:"fields" doc:"The fields to give it, in order. The default is all of its input's."`
	Tick   time.Duration `yaml:"tick" doc:"How often it gets a tick tuple."`
}

func planShellBolt(s *Step, c *shellBoltSettings) Bolt {
	command := c.plan(s)
	if len(c.Fields) > 0 {
		s.ReadColumns(&c.Fields)
	} else {
		for i := range s.inputs { // As in Storm, each stream comes with its own fields.
			s.readColumns(&c.Fields, s.inputs[i:i+1])
		}
	}
	return Bolt{
		Output: Output{Fields: c.Emits}, Streams: c.Streams, Exact: true,
		New:     func(Layout) topology.Bolt { return multilang.Bolt(command) },
		Declare: func(spec *topology.BoltSpec) { spec.Tick(c.Tick) },
	}
}
