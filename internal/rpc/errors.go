package rpc

import (
	"errors"
	"fmt"
	"net/http"
)

// Code sorts errors by what the caller should do.
type Code string

// The codes.
const (
	Invalid      Code = "invalid"      // the request is wrong; do not repeat it
	Unauthorized Code = "unauthorized" // no valid credentials
	Forbidden    Code = "forbidden"    // the credentials do not allow this
	NotFound     Code = "not_found"
	Conflict     Code = "conflict"    // refused in the present state
	Replaced     Code = "replaced"    // the caller no longer owns its slot; it must exit
	TooLarge     Code = "too_large"   // past a stated limit
	Overloaded   Code = "overloaded"  // not done; try again shortly
	Unavailable  Code = "unavailable" // not done; try again, here or elsewhere
	Unknown      Code = "unknown"     // may have been done; repeat only if that is harmless
)

var statuses = map[Code]int{
	Invalid:      http.StatusBadRequest,
	Unauthorized: http.StatusUnauthorized,
	Forbidden:    http.StatusForbidden,
	NotFound:     http.StatusNotFound,
	Conflict:     http.StatusConflict,
	Replaced:     http.StatusGone,
	TooLarge:     http.StatusRequestEntityTooLarge,
	Overloaded:   http.StatusTooManyRequests,
	Unavailable:  http.StatusServiceUnavailable,
}

// An Error is a failure that keeps its code across a call.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of err: "" for nil, and Unknown where it has none.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Unknown
}

// Temporary reports whether a call that is harmless to repeat should be repeated.
func Temporary(err error) bool {
	code := CodeOf(err)
	return code == Overloaded || code == Unavailable || code == Unknown
}
