package nodefile

import (
	"errors"
	"io"
	"io/fs"
)

// A session is two streams of encoding/gob. The task sends a request, and waits for
// its reply. The files that it has opened are closed when the session ends. The format's
// version is workerapi.Protocol.
//
//	op         takes                 gives
//	glob       Name                  Names
//	stat       Name                  Info
//	open       Name                  File
//	edit       Name, Editor          File
//	stage      Name                  File, which takes that name at its commit
//	remove     Name
//	read       File, Offset, Size    Data, and EOF if that is short
//	write      File, Offset, Data
//	info       File                  Info
//	truncate   File, Offset
//	sync, commit, close   File
type op uint8

const (
	opGlob op = iota + 1
	opStat
	opOpen
	opEdit
	opStage
	opRemove
	opRead
	opWrite
	opInfo
	opTruncate
	opSync
	opCommit
	opClose
)

const (
	// maxData bounds one read or write.
	maxData = 1 << 20
	// maxOpen bounds the open files of one session.
	maxOpen = 2048
)

type request struct {
	Op     op
	Name   string
	Editor Editor
	File   uint64
	Offset int64
	Size   int
	Data   []byte
}

type reply struct {
	Failure *failure
	Names   []string
	Info    Info
	File    uint64
	Data    []byte
	EOF     bool
}

// A failure is an error of the node's file system.
type failure struct {
	Text     string
	NotExist bool
}

func (f *failure) Error() string        { return f.Text }
func (f *failure) Is(target error) bool { return f.NotExist && target == fs.ErrNotExist }

// with returns the reply with its error, if any.
func (r reply) with(err error) reply {
	if r.EOF = errors.Is(err, io.EOF); err != nil && !r.EOF {
		r.Failure = &failure{err.Error(), errors.Is(err, fs.ErrNotExist)}
	}
	return r
}
