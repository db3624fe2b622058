// Netns follows docs/operations.md on machines that are network namespaces: it
// founds a trio, deploys, loses the leader's machine, replaces it and restarts
// each node, all while records are sent, and then requires exact totals.
//
//	go build -o bin/ ./cmd/spate ./jepsen/netns && sudo bin/netns bin/spate
//
// It needs Linux, root and the ip command, and leaves this machine's own network alone.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// limit bounds the whole drill.
const limit = 5 * time.Minute

func main() {
	if len(os.Args) != 2 || os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "usage, as root: netns PATH-TO-SPATE")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "netns:", err)
		os.Exit(1)
	}
}

func run(spate string) (err error) {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed pipe must not prevent the clean-up.
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s := &site{}
	if s.spate, err = filepath.Abs(spate); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(); err != nil {
		return err
	}
	if err = (&drill{site: s, nodes: map[string]*machine{}}).run(ctx); err != nil {
		s.showLogs()
	}
	return err
}
