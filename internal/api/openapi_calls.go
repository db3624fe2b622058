package api

import (
	"maps"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/rpc"
	"github.com/spate-stream/spate/internal/workerapi"
)

// calls describes every route.
func calls() []call {
	const read, send, admin, t = client.ScopeRead, client.ScopeSend, client.ScopeAdmin, "/v1/topologies/{name}"
	var (
		object, empty, outcome = jsonOf[struct{}](), jsonOf[rpc.Empty](), jsonOf[client.Outcome]()
		binary, text           = schemaOf[string]("application/octet-stream"), schemaOf[string]("text/plain")
		topology               = []parameter{query("topology", "string", "Only this topology.")}
		timeout                = query("timeout", "string", "How long to wait, such as 30s.")
		seconds                = []parameter{query("seconds", "integer", "How long to profile for.")}
		records                = linesOf[struct{}]()
	)
	maps.Copy(records, jsonOf[[]struct{}]())
	return []call{
		{"GET /v1/openapi.json", "describeAPI", public, "Returns this document.", nil, nil, object},
		{"GET /v1/status", "status", read, "Describes the nodes and topologies.", topology, nil, jsonOf[client.Status]()},
		{"GET /v1/replica", "replica", read, "Returns hashes of this master's latest states.", nil, nil, jsonOf[client.Replica]()},
		{"GET /v1/topologies", "list", read, "Lists the topologies.", nil, nil, jsonOf[[]client.Topology]()},
		{"GET " + t, "topology", read, "Describes a topology.", nil, nil, jsonOf[client.Topology]()},
		{"GET " + t + "/wait", "wait", read, "Waits until all that was accepted is committed and published.", []parameter{timeout}, nil, jsonOf[client.Waited]()},
		{"GET " + t + "/logs", "logs", read, "Returns what the workers printed.", []parameter{
			query("tail", "integer", "How many past lines."), query("follow", "boolean", "Goes on with new lines."),
		}, nil, linesOf[client.LogLine]()},
		{"GET " + t + "/dead-letters", "deadLetters", read, "Lists the dead letters, oldest first.", []parameter{
			query("late", "boolean", "Lists the late records instead."),
		}, nil, linesOf[client.DeadLetter]()},
		{"GET " + t + "/state/{bolt}", "query", read, "Returns rows of committed state.", []parameter{
			query("key", "array", "The fields of a key, or its first ones."),
			query("from", "array", "The first key of a range."), query("to", "array", "The key after a range."),
			query("top", "integer", "Only this many rows, the greatest."), query("by", "string", "The field by which they are greatest."),
		}, nil, linesOf[struct{}]()},
		{"GET " + t + "/streams/{component}", "tail", read, "Subscribes to a stream. The events are tuple, missed, ready and end.", []parameter{
			query("stream", "string", "Another than the default one."), query("rate", "integer", "The most tuples a second from each worker."),
		}, nil, schemaOf[string]("text/event-stream")},

		{"POST " + t + "/spouts/{spout}", "send", send, "Gives records to an HTTP spout.", []parameter{
			query("producer", "string", "An id that makes repeats harmless."), query("seq", "integer", "The producer's number for the first record."),
		}, records, jsonOf[workerapi.Receipt]()},
		{"POST " + t + "/ask/{spout}", "ask", send, "Puts a request through the topology, and returns its answer.", []parameter{
			timeout, query("retry", "boolean", "The request is harmless to repeat."),
		}, object, object},

		{"PUT /v1/code/{hash}", "upload", admin, "Stores a program under its SHA-256.", nil, binary, empty},
		{"POST /v1/code/{hash}/keep", "keep", admin, "Keeps a program that a master has.", nil, nil, empty},
		{"POST /v1/topologies", "submit", admin, "Deploys, resumes or upgrades a topology.", nil, jsonOf[client.Submission](), outcome},
		{"POST " + t + "/activate", "activate", admin, "Lets the spouts take records.", nil, empty, outcome},
		{"POST " + t + "/deactivate", "deactivate", admin, "Pauses the spouts, and drains.", nil, jsonOf[client.Drain](), outcome},
		{"POST " + t + "/rebalance", "rebalance", admin, "Resizes a topology, and spreads its workers.", nil, jsonOf[client.Rebalance](), outcome},
		{"POST " + t + "/rollback", "rollback", admin, "Undoes the last upgrade.", nil, empty, outcome},
		{"POST " + t + "/kill", "kill", admin, "Drains a topology, and stops its workers.", nil, jsonOf[client.Drain](), outcome},
		{"POST " + t + "/dead-letters/redrive", "redrive", admin, "Queues the dead letters.", nil, empty, jsonOf[client.Redriven]()},

		{"GET /v1/tokens", "tokens", admin, "Lists the valid tokens, without their secrets.", nil, nil, jsonOf[[]client.Token]()},
		{"POST /v1/tokens", "grant", admin, "Makes a new token, on each call.", nil, jsonOf[client.TokenRequest](), jsonOf[client.Token]()},
		{"DELETE /v1/tokens/{name}", "revoke", admin, "Revokes the token with this id.", nil, nil, empty},
		{"POST /v1/nodes/{name}/drain", "drain", admin, "Moves a node's work away.", nil, jsonOf[client.Drain](), jsonOf[client.Drained]()},
		{"POST /v1/nodes/{name}/undrain", "undrain", admin, "Lets a node take work again.", nil, empty, empty},
		{"DELETE /v1/nodes/{name}", "remove", admin, "Ends a node's membership.", nil, jsonOf[client.Removal](), empty},
		{"GET /v1/backup", "backup", admin, "Streams an archive of the topologies.", nil, nil, binary},
		{"POST /v1/restore", "restore", admin, "Restores an archive.", nil, binary, jsonOf[client.Restored]()},

		{"GET " + t + "/why", "why", read, "Says what holds a topology back.", nil, nil, jsonOf[client.Diagnosis]()},
		{"GET " + t + "/history", "history", read, "Returns a topology's recent rates.", []parameter{
			query("since", "string", "Only samples after this time, in RFC 3339."),
		}, nil, jsonOf[[]client.Sample]()},
		{"GET /v1/events", "events", read, "Lists what has happened in the cluster.", topology, nil, jsonOf[[]client.Event]()},
		{"GET /metrics", "metrics", read, "Returns metrics for Prometheus.", nil, nil, text},
		{"GET /v1/nodes/{name}/pprof/{kind}", "profileNode", admin, "Profiles a node.", seconds, nil, binary},
		{"GET " + t + "/workers/{slot}/pprof/{kind}", "profileWorker", admin, "Profiles a worker.", seconds, nil, binary},
		{"GET /healthz", "health", public, "Says that the node is up.", nil, nil, text},
		{"GET /readyz", "readiness", public, "Says that the node is ready.", nil, nil, text},
	}
}
