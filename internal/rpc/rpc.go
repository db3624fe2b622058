// Package rpc makes typed JSON calls over HTTP, between nodes and between a
// node and its workers. The caller supplies the connection and its security.
package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// MaxBody bounds a request, in bytes.
const MaxBody = 64 << 20

// A Method is the path of a call, with the types of its request and reply.
type Method[Request, Reply any] string

// Empty is the request or reply of a call that has none.
type Empty struct{}

// A Target is a server to call.
type Target struct {
	Client *http.Client
	// URL is the scheme and host, with no slash at the end.
	URL string
}

// Call makes the call once.
func (m Method[Request, Reply]) Call(ctx context.Context, to Target, request Request) (Reply, error) {
	var reply Reply
	body, err := json.Marshal(request)
	if err != nil {
		return reply, Errorf(Invalid, "encode %s: %v", m, err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.URL+string(m), bytes.NewReader(body))
	if err != nil {
		return reply, Errorf(Invalid, "call %s: %v", m, err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := to.Client.Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if err := ReadError(resp); err != nil {
		return reply, err
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("read the reply to %s: %w", m, err)
	}
	return reply, nil
}

// Handle serves the call on mux.
func (m Method[Request, Reply]) Handle(mux *http.ServeMux, serve func(context.Context, Request) (Reply, error)) {
	mux.HandleFunc("POST "+string(m), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, MaxBody)).Decode(&request); err != nil {
			WriteError(w, BodyError(err))
			return
		}
		reply, err := serve(r.Context(), request)
		if err != nil {
			WriteError(w, err)
			return
		}
		WriteJSON(w, http.StatusOK, reply)
	})
}

// BodyError gives a code to an error from reading a request's body.
func BodyError(err error) error {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Errorf(TooLarge, "the request is larger than %d bytes", large.Limit)
	}
	return Errorf(Invalid, "read the request: %v", err)
}

// WriteJSON answers with a JSON body.
func WriteJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the caller has gone.
}

// WriteError answers with err, so that ReadError returns its code and text.
func WriteError(w http.ResponseWriter, err error) {
	code := CodeOf(err)
	if code == Overloaded || code == Unavailable {
		w.Header().Set("Retry-After", "1")
	}
	WriteJSON(w, cmp.Or(statuses[code], http.StatusInternalServerError), Error{Code: code, Message: err.Error()})
}

// ReadError returns the error in a response, or nil if it is a success.
func ReadError(resp *http.Response) error {
	if resp.StatusCode/100 == 2 {
		return nil
	}
	var e Error
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&e) != nil || e.Code == "" {
		return Errorf(Unknown, "%s answered %s", resp.Request.URL.Path, resp.Status)
	}
	return &e
}
