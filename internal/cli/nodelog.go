package cli

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"
)

// A node's log file is rotated at logMegabytes, and olderLogs are kept.
const logMegabytes, olderLogs = 32, 4

// A nodeLog is the flags that say how a node logs.
type nodeLog struct {
	file  string
	json  bool
	level slog.Level
}

func (l *nodeLog) flags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.file, "log-file", "", "a `file` to log to and rotate, in place of standard error")
	flags.BoolVar(&l.json, "log-json", false, "log JSON Lines, in place of key=value text")
	flags.Func("log-level", "the least `level` to log: debug, info, warn or error (default: info)", func(text string) error {
		return l.level.UnmarshalText([]byte(text))
	})
}

// open returns a logger, whose file stays open until the process exits.
func (l *nodeLog) open(stderr io.Writer) (*slog.Logger, error) {
	out := stderr
	if l.file != "" {
		out = &lumberjack.Logger{Filename: l.file, MaxSize: logMegabytes, MaxBackups: olderLogs}
		if _, err := out.Write(nil); err != nil { // It opens the file, and slog would drop the error.
			return nil, err
		}
	}
	options := &slog.HandlerOptions{Level: l.level}
	if l.json {
		return slog.New(slog.NewJSONHandler(out, options)), nil
	}
	return slog.New(slog.NewTextHandler(out, options)), nil
}
