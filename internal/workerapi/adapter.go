package workerapi

import (
	"time"

	"github.com/spate-stream/spate/internal/rpc"
)

// TailPath subscribes to what a worker's tasks emit. Its query has component, stream
// and, to limit the tuples a second, rate. The reply's header comes once the
// subscription holds, and then lines: a JSON object is a tuple, and a number counts
// tuples that were missed.
const TailPath = "/v1/tail"

// AskPath posts a request, which is a JSON object, to the spout task in the query's
// task. The reply is the answer, or Timeout once the query's timeout has passed.
const AskPath = "/v1/ask"

// Limits on a request and its answer.
const (
	MaxAskBytes    = 1 << 20
	MaxAnswerBytes = 8 << 20
	DefaultAskTime = 10 * time.Second
	MaxAskTime     = 10 * time.Minute
)

// Timeout is the code of a request that was not answered in time.
const Timeout rpc.Code = "timeout"

// FilesPath and then a node's name is where a worker posts to reach the files that
// its topology has tied to that node. The bodies of the request and the reply are
// the two directions of a session of package nodefile.
const FilesPath = "/v1/files/"
