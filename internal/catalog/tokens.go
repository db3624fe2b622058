package catalog

import (
	"crypto/subtle"
	"maps"
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/rpc"
)

const (
	maxTokens     = 1000
	tokenIDLength = 12
)

// A Token is what the masters keep of one: its hash, and never its secret.
type Token struct {
	Hash    meta.Hash    `json:"hash"`
	Scope   client.Scope `json:"scope"`
	Note    string       `json:"note,omitempty"`
	Created time.Time    `json:"created"`
	Expires time.Time    `json:"expires,omitzero"`
}

// NewToken describes a token with a random secret. A ttl of 0 is for ever.
func NewToken(secret string, scope client.Scope, note string, now time.Time, ttl time.Duration) Token {
	t := Token{Hash: meta.HashOf([]byte(secret)), Scope: scope, Note: note, Created: now.UTC()}
	if ttl > 0 {
		t.Expires = t.Created.Add(ttl)
	}
	return t
}

// ID returns the token's public name.
func (t Token) ID() string { return string(t.Hash[:min(tokenIDLength, len(t.Hash))]) }

// Expired reports whether the token's time has passed.
func (t Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && now.After(t.Expires) }

// Describe returns the token as the API lists it.
func (t Token) Describe() client.Token {
	return client.Token{ID: t.ID(), Scope: t.Scope, Note: t.Note, Created: t.Created, Expires: t.Expires}
}

// Authorize checks that a secret is a valid token for a scope. An admin token
// has every scope.
func (s *State) Authorize(secret string, need client.Scope, now time.Time) error {
	shown := Token{Hash: meta.HashOf([]byte(secret))}
	t := s.Tokens[shown.ID()]
	switch {
	case subtle.ConstantTimeCompare([]byte(t.Hash), []byte(shown.Hash)) != 1 || t.Expired(now):
		return rpc.Errorf(rpc.Unauthorized, "the token is not this cluster's, or has expired or been revoked; make a new one with `spate cluster token`")
	case t.Scope != need && t.Scope != client.ScopeAdmin:
		return rpc.Errorf(rpc.Forbidden, "this needs a token with the scope %s, and yours has %s", need, t.Scope)
	}
	return nil
}

func (s *State) addTokens(tokens []Token) {
	for _, t := range tokens {
		s.Tokens = with(s.Tokens, t.ID(), t)
	}
}

func (s *State) grant(t Token, now time.Time) error {
	s.addTokens([]Token{t})
	maps.DeleteFunc(s.Tokens, func(_ string, t Token) bool { return t.Expired(now) })
	if len(s.Tokens) > maxTokens {
		return rpc.Errorf(rpc.Conflict, "the cluster has %d tokens, which is the most; revoke some", maxTokens)
	}
	return nil
}

// Revoke ends the token with an id.
type Revoke struct {
	Token string `json:"token"`
}

func (s *State) revoke(id string) error {
	if _, ok := s.Tokens[id]; !ok {
		return rpc.Errorf(rpc.NotFound, "there is no token with the id %.80q", id)
	}
	s.Tokens = without(s.Tokens, id)
	for _, t := range s.Tokens {
		if t.Scope == client.ScopeAdmin && t.Expires.IsZero() {
			return nil
		}
	}
	return rpc.Errorf(rpc.Conflict, "this is the last admin token that does not expire; make another first")
}
