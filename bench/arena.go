package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/jvm"
	"github.com/spate-stream/spate/bench/internal/rig"
	"github.com/spate-stream/spate/bench/internal/work"
)

// patience bounds all the runs of one entrant, at scale 1 or less.
const patience = 5 * time.Minute

// An arena is what the entrants share. They run one at a time.
type arena struct {
	scale        float64
	text, python string
	dir          string
	built        map[string]string // programs, by package
}

// A turn is one entrant's time on the machine.
type turn struct {
	*arena
	work.Work
	output string
	repeat func(contest.Run) error
}

// entrant returns one that enters with its input made, if it has any.
func (a *arena) entrant(name string, in input, enter func(context.Context, turn) error) *contest.Entrant {
	return &contest.Entrant{Name: name, Enter: func(ctx context.Context, repeat func(contest.Run) error) (err error) {
		t := turn{arena: a, repeat: repeat}
		if in != nil {
			if t.Work, err = in(); err != nil {
				return err
			}
		}
		dir, err := os.MkdirTemp(a.dir, "output-")
		if err != nil {
			return err
		}
		t.output = filepath.Join(dir, "answer")
		ctx, cancel := context.WithTimeout(ctx, time.Duration(max(1, a.scale))*patience)
		defer cancel()
		return enter(ctx, t)
	}}
}

func (a *arena) build(ctx context.Context, pkg string) (path string, err error) {
	if a.built[pkg] == "" {
		a.built[pkg], err = rig.Build(ctx, a.dir, pkg, "")
	}
	return a.built[pkg], err
}

// args returns the arguments with which one of Spate's programs does the work.
func (t turn) args(pkg string, flags ...string) []string {
	if pkg == jobs {
		flags = append([]string{"--job", t.Job}, flags...)
	}
	return append([]string{"--input", t.Input, "--output", t.output, "--repeat", strconv.Itoa(t.Size)}, flags...)
}

// checked returns the figures of a run that took so long, with an error if its answer is wrong.
func (t turn) checked(took time.Duration) (contest.Sample, error) {
	if t.Job == "latency" {
		return contest.Sample{milliseconds: took.Seconds() * 1e3}, t.Check(t.output)
	}
	rate := float64(t.Items) / took.Seconds()
	if t.Job == "pystorm" {
		return contest.Sample{thousands: rate / 1e3}, t.Check(t.output)
	}
	return contest.Sample{millions: rate / 1e6}, t.Check(t.output)
}

// execute returns a command's output, and how long its whole life took.
func execute(cmd *exec.Cmd) (string, time.Duration, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	took := time.Since(start)
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), took, err
}

// locally runs a program by hand.
func (a *arena) locally(pkg string, in input, flags ...string) *contest.Entrant {
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error { return t.runProgram(ctx, pkg, flags...) })
}

// runProgram times the program's whole life, unless it prints a time of its own.
func (t turn) runProgram(ctx context.Context, pkg string, flags ...string) error {
	program, err := t.build(ctx, pkg)
	if err != nil {
		return err
	}
	return t.repeat(func() (contest.Sample, error) {
		cmd := exec.CommandContext(ctx, program, t.args(pkg, flags...)...)
		printed, took, err := execute(cmd)
		if err == nil && printed != "" {
			took, err = time.ParseDuration(strings.TrimSpace(printed))
		}
		if err != nil {
			return nil, err
		}
		sample, err := t.checked(took)
		sample[cpuEach] = float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(t.Items)
		return sample, err
	})
}

// adsPipeline times `spate run` of the example, whose results also have the start of their window.
func (a *arena) adsPipeline(in input) *contest.Entrant {
	windowStart := regexp.MustCompile(`"window_start":"[^"]*",`)
	return a.entrant("Spate", in, func(ctx context.Context, t turn) error {
		spate, err := t.build(ctx, "cmd/spate")
		if err != nil {
			return err
		}
		return t.repeat(func() (contest.Sample, error) {
			cmd := exec.CommandContext(ctx, spate, "run", "examples/pipelines/ads.yaml")
			cmd.Env = append(os.Environ(), "INPUT="+filepath.Join(t.Input, "events-*.jsonl"), "CAMPAIGNS="+filepath.Join(t.Input, "campaigns.csv"), "OUTPUT=-")
			printed, took, err := execute(cmd)
			if err := errors.Join(err, os.WriteFile(t.output, windowStart.ReplaceAll([]byte(printed), nil), 0o600)); err != nil {
				return nil, err
			}
			return t.checked(took)
		})
	})
}

// on runs a peer. Its first run is not counted, since a JVM must compile its hot paths.
func (a *arena) on(peer jvm.Peer, in input) *contest.Entrant {
	return a.entrant(peer.Name, in, func(ctx context.Context, t turn) error {
		session, err := peer.Start(ctx, a.dir, os.Stderr)
		if err != nil {
			return err
		}
		defer session.Close()
		run := func() (contest.Sample, error) {
			took, err := session.Run(ctx, t.Job, t.Input, t.Size, t.output)
			if err != nil {
				return nil, err
			}
			return t.checked(took)
		}
		if _, err := run(); err != nil {
			return err
		}
		if len(session.PIDs()) > 1 {
			run = withMemory(ctx, session.PIDs, run)
		}
		return t.repeat(run)
	})
}

// withMemory adds to a run's figures the peak of the processes' resident memory together.
func withMemory(ctx context.Context, pids func() []int, run contest.Run) contest.Run {
	return func() (contest.Sample, error) {
		watching, stop := context.WithCancel(ctx)
		peak := make(chan uint64)
		go func() {
			var most uint64
			for ok := true; ok; ok = rig.Sleep(watching, time.Second/4) == nil {
				// A look fails if a worker has just ended.
				if now, err := rig.Resident(watching, pids()...); err == nil {
					most = max(most, now)
				}
			}
			peak <- most
		}()
		sample, err := run()
		stop()
		if most := <-peak; err == nil && most > 0 {
			sample[megabytes] = float64(most) / 1e6
		}
		return sample, err
	}
}
