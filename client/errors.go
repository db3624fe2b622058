package client

import "github.com/spate-stream/spate/internal/rpc"

// An Error is a failure with a Code.
type Error = rpc.Error

// Code sorts errors by what the caller should do.
type Code = rpc.Code

// The codes. After any but Unknown, the call changed nothing.
const (
	Invalid      = rpc.Invalid      // the request is wrong
	Unauthorized = rpc.Unauthorized // the token is not valid
	Forbidden    = rpc.Forbidden    // the token's scope does not allow this
	NotFound     = rpc.NotFound
	Conflict     = rpc.Conflict    // refused in the present state
	TooLarge     = rpc.TooLarge    // past a stated limit
	Overloaded   = rpc.Overloaded  // try again shortly
	Unavailable  = rpc.Unavailable // no node could do it; try again
	Unknown      = rpc.Unknown     // it may have been done
)

// CodeOf returns the code of err: "" for nil, and Unknown where it has none.
func CodeOf(err error) Code { return rpc.CodeOf(err) }
