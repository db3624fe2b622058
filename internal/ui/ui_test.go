package ui

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func members() []string { return []string{"127.0.0.1:7001", "127.0.0.1:7002", "10.0.0.3:7003"} }

func TestTheGuardLetsInOnlyLoopbackNamesAndMembersPages(t *testing.T) {
	for _, call := range []struct {
		method, host, origin string
		served, shared       bool
	}{
		{"GET", "127.0.0.1:7001", "", true, false},
		{"GET", "localhost:9999", "", true, false},
		{"POST", "[::1]:7001", "http://[::1]:7001", true, false},
		{"POST", "127.0.0.1:7001", "http://127.0.0.1:7002", true, true},
		{"POST", "127.0.0.1:7001", "http://localhost:7002", true, true},
		{"OPTIONS", "127.0.0.1:7001", "http://127.0.0.1:7002", false, true},
		{"OPTIONS", "127.0.0.1:7001", "https://other.example", false, false},
		{"POST", "127.0.0.1:7001", "http://127.0.0.1:8080", false, false},
		{"POST", "127.0.0.1:7001", "http://10.0.0.3:7003", false, false},
		{"POST", "127.0.0.1:7001", "http://localhost:7003", false, false},
		{"POST", "127.0.0.1:7001", "null", false, false},
		{"GET", "rebound.example:7001", "http://rebound.example:7001", false, false},
		{"GET", "127.0.0.1.rebound.example", "", false, false},
		{"GET", "10.0.0.3:7003", "", false, false},
		{"GET", "", "", false, false},
	} {
		r, w, served := httptest.NewRequest(call.method, "/v1/status", nil), httptest.NewRecorder(), false
		r.Host = call.host
		r.Header.Set("Origin", call.origin)
		Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true }), members).ServeHTTP(w, r)
		if shared := w.Header().Get("Access-Control-Allow-Origin") != ""; served != call.served || shared != call.shared {
			t.Errorf("%+v: served %t, shared %t", call, served, shared)
		}
	}
}

func TestThePageMayCallInClearTextOnlyOverLoopback(t *testing.T) {
	mux := http.NewServeMux()
	Handle(mux, members)
	for state, want := range map[*tls.ConnectionState]string{nil: "'self' http://127.0.0.1:7001 http://127.0.0.1:7002", {}: "'self'"} {
		r, w := httptest.NewRequest(http.MethodGet, Path, nil), httptest.NewRecorder()
		r.TLS = state
		mux.ServeHTTP(w, r)
		policy := w.Header().Get("Content-Security-Policy")
		if _, got, _ := strings.Cut(policy, "connect-src "); got != want || strings.Contains(policy, "unsafe") || strings.Contains(w.Body.String(), "10.0.0.3") {
			t.Errorf("with TLS %t, the policy is %q and the page %s", state != nil, policy, w.Body)
		}
	}
}

func TestUsersProgramsLinkNoneOfTheUI(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../..", "../../spatetest", "../../client", "../../connector/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`.*(internal/ui|dagro|go-analyze|freetype).*`).FindAll(linked, -1); found != nil {
		t.Errorf("they link %s", found)
	}
}
