package api

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spate-stream/spate/client"
)

func TestOpenAPIHasEachRouteAndNoOther(t *testing.T) {
	text, err := openAPI()
	if err != nil {
		t.Fatal(err)
	}
	var d struct {
		Paths map[string]map[string]struct {
			Security []struct{ Token []client.Scope }
		}
	}
	if err := json.Unmarshal(text, &d); err != nil {
		t.Fatal(err)
	}
	described := map[string]client.Scope{}
	for path, methods := range d.Paths {
		for method, o := range methods {
			scope := public
			for _, s := range o.Security {
				scope = s.Token[0]
			}
			described[strings.ToUpper(method)+" "+path] = scope
		}
	}
	new(server).routes(func(pattern string, scope client.Scope, _ handler) {
		if described[pattern] != scope {
			t.Errorf("%s needs the scope %q, and calls() says %q", pattern, scope, described[pattern])
		}
		delete(described, pattern)
	})
	for pattern := range described {
		t.Errorf("%s is described, and not served", pattern)
	}
}
