package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/spate-stream/spate/internal/testenv"
)

// A browser is one tab of a headless Chromium. Its test fails if a page throws,
// breaks its own policy, asks for anything off loopback, or puts a secret in an address.
type browser struct {
	t    *testing.T
	page *rod.Page
}

func browse(t *testing.T, chromium, link string) browser {
	t.Helper()
	launch := launcher.New().Context(t.Context()).Bin(chromium).NoSandbox(os.Geteuid() == 0).UserDataDir(t.TempDir()).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("no-proxy-server").Set("force-prefers-reduced-motion").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	control := must(launch.Launch())
	chrome := rod.New().ControlURL(control).NoDefaultDevice()
	t.Cleanup(func() {
		if chrome.Close() != nil {
			launch.Kill()
		}
		launch.Cleanup()
	})
	must(0, chrome.Connect())
	b := browser{t, must(chrome.Page(proto.TargetCreateTarget{}))}
	must(0, b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: 1440, Height: 900}))

	_, secret, _ := strings.Cut(link, "#token=")
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(b.page.Context(t.Context()).EachEvent(
		func(e *proto.RuntimeExceptionThrown) { t.Errorf("the page threw %s", must(json.Marshal(e))) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source != proto.LogLogEntrySourceNetwork && e.Entry.Level == proto.LogLogEntryLevelError {
				t.Errorf("the browser logged %q", e.Entry.Text)
			}
		},
		func(e *proto.NetworkRequestWillBeSent) {
			r := e.Request
			if !strings.HasPrefix(r.URL, "http://127.0.0.1:") || strings.Contains(r.URL+r.Headers["Referer"].String(), secret) {
				t.Errorf("the page asked for %s, with the referrer %s", r.URL, r.Headers["Referer"])
			}
		}))
	b.open(link)
	return b
}

func (b browser) open(address string) {
	b.t.Helper()
	if err := b.page.Timeout(patience).Navigate(address); err != nil {
		b.t.Fatal(err)
	}
}

// await waits until a JavaScript function returns true.
func (b browser) await(function string, args ...any) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		result, err := b.page.Timeout(patience).Eval(function, args...)
		if err == nil && result.Value.Bool() {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("still waiting for %s with %q (%v); the page says:\n%s", function, args, err, b.eval(`() => document.body.innerText`))
		}
	}
}

func (b browser) eval(function string, args ...any) string {
	b.t.Helper()
	result, err := b.page.Timeout(patience).Eval(function, args...)
	if err != nil {
		b.t.Fatal(err)
	}
	return result.Value.String()
}

// see waits for an element that holds the text.
func (b browser) see(selector, text string) {
	b.t.Helper()
	b.await(`(selector, text) => [...document.querySelectorAll(selector)].some((e) => e.textContent.includes(text))`, selector, text)
}

// gone waits until nothing matches the selector.
func (b browser) gone(selector string) {
	b.t.Helper()
	b.await(`(selector) => !document.querySelector(selector)`, selector)
}

func (b browser) click(selector, text string) {
	b.t.Helper()
	b.await(`(selector, text) => {
		const found = [...document.querySelectorAll(selector)].find((e) => e.textContent === text && !e.disabled);
		found?.click();
		return Boolean(found);
	}`, selector, text)
}

// fill sets the input or select of that name.
func (b browser) fill(name, value string) {
	b.t.Helper()
	b.await(`(name, value) => {
		const [control] = document.getElementsByName(name);
		control.value = value;
		for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind, { bubbles: true }));
		return control.value === value;
	}`, name, value)
}

// confirm presses a button, and then its twin in the dialog, which must close.
func (b browser) confirm(verb string, fill ...string) {
	b.t.Helper()
	b.click("main button", verb)
	for i := 0; i < len(fill); i += 2 {
		b.fill(fill[i], fill[i+1])
	}
	b.click("dialog button", verb)
	b.gone("dialog")
}

// shoot saves the page in both themes, if SPATE_UI_SHOTS names a folder.
func (b browser) shoot(name string) {
	b.t.Helper()
	dir := os.Getenv("SPATE_UI_SHOTS")
	if dir == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		b.eval(`(theme) => { document.documentElement.dataset.theme = theme }`, theme)
		must(0, os.WriteFile(dir+"/"+name+"-"+theme+".png", must(b.page.Screenshot(false, nil)), 0o644))
	}
}

func TestTheUIsScriptsAreWellTyped(t *testing.T) {
	t.Parallel()
	tsc := testenv.Cached(t, "node/node_modules/typescript/bin/tsc")
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "node"), tsc, "--project", "../ui").CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}
