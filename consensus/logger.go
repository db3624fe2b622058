package consensus

import (
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger sends Raft's log to log, at debug level: Raft reports a member that
// is down as an error, several times a second.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(logSink{log})
	return logger
}

type logSink struct{ log *slog.Logger }

func (s logSink) Accept(_ string, _ hclog.Level, message string, args ...any) {
	s.log.Debug("raft: "+message, args...)
}
