package nodeapi

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/spate-stream/spate/internal/meta"
)

// NewSecret returns the secret of a new token.
func NewSecret() string { return "spate_" + rand.Text() }

const invitationPrefix = "spate_join1_"

// An Invitation is a join token: "spate_join1_", then this as JSON in URL-safe base64.
type Invitation struct {
	// Pin is the hash of the cluster's CA.
	Pin    meta.Hash `json:"p"`
	Nodes  []string  `json:"n"`
	Secret string    `json:"s"`
}

// Encode returns the join token.
func (i Invitation) Encode() string {
	data, _ := json.Marshal(i) // Strings always encode.
	return invitationPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseInvitation reads a join token.
func ParseInvitation(token string) (Invitation, error) {
	var i Invitation
	encoded, ok := strings.CutPrefix(strings.TrimSpace(token), invitationPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &i) != nil || i.Pin == "" || len(i.Nodes) == 0 {
		return i, errors.New("that is not a whole join token; make one with `spate cluster token`")
	}
	return i, nil
}
