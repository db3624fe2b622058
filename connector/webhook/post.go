package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

const (
	// maxPause bounds the wait that a Retry-After header can ask for.
	maxPause = 10 * time.Minute
	// An answer is read up to maxAnswer, and a dead letter quotes up to maxQuote of it.
	maxAnswer, maxQuote = 64 << 10, 200
)

// A poster is one task's client.
type poster struct {
	url         string
	header      http.Header
	client      *http.Client
	concurrency int
	// hide takes the secrets out of an answer that echoes the request.
	hide *strings.Replacer

	// outcomes are those of the rows of the batch with this id, so that another
	// try sends only what is left.
	id       string
	outcomes []outcome
	// resume is when the endpoint wants to hear again, in Unix nanoseconds.
	resume atomic.Int64
}

type outcome struct {
	done    bool
	refusal error
}

func newPoster(e Endpoint) (*poster, error) {
	address, err := e.URL()
	if err != nil {
		return nil, fmt.Errorf("the webhook's URL: %w", err)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the webhook's URL is not an http or https address")
	}
	p := &poster{url: address, header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"spate"}}, concurrency: max(e.Concurrency, 1)}
	secrets := []string{address}
	for name, secret := range e.Headers {
		value, err := secret()
		if err != nil {
			return nil, fmt.Errorf("the header %s: %w", name, err)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the header %s has a line break or another control character", name)
		}
		p.header.Set(name, value)
		secrets = append(secrets, value)
	}
	p.hide = hider(strings.Join(secrets, " "))
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: p.concurrency, IdleConnTimeout: time.Minute}
	p.client = &http.Client{
		Transport: transport, Timeout: cmp.Or(e.Timeout, DefaultTimeout),
		// A redirect would take the headers elsewhere, or turn the POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return p, nil
}

// hider replaces each part of secrets that is long enough to be a token.
func hider(secrets string) *strings.Replacer {
	var pairs []string
	for part := range strings.FieldsFuncSeq(secrets, func(r rune) bool { return strings.ContainsRune(" /:@?&=", r) }) {
		if len(part) >= 6 {
			pairs = append(pairs, part, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

func (p *poster) close() error {
	p.client.CloseIdleConnections()
	return nil
}

func (p *poster) publish(ctx context.Context, b *state.Batch) error {
	if p.id != b.ID {
		p.id, p.outcomes = b.ID, make([]outcome, len(b.Rows))
	}
	select {
	case <-time.After(time.Until(time.Unix(0, p.resume.Load()))):
	case <-ctx.Done():
		return ctx.Err()
	}
	// After a failure no more requests begin, but those that are open may end.
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var senders sync.WaitGroup
	for range min(p.concurrency, len(b.Rows)) {
		senders.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(b.Rows) && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if p.outcomes[i].done {
					continue
				}
				err := p.post(ctx, b.ID+"-"+strconv.Itoa(i), b.Rows[i])
				if _, refused := errors.AsType[*topology.Rejection](err); err != nil && !refused {
					failure.CompareAndSwap(nil, &err)
					return
				}
				p.outcomes[i] = outcome{done: true, refusal: err}
			}
		})
	}
	if senders.Wait(); failure.Load() != nil {
		return *failure.Load()
	}
	for i, o := range p.outcomes {
		if o.refusal != nil {
			b.Reject(i, o.refusal)
		}
	}
	return nil
}

func (p *poster) post(ctx context.Context, key string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header, request.Host = p.header.Clone(), p.header.Get("Host")
	request.Header.Set(keyHeader, key)
	response, err := p.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // The status is what counts.
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the webhook answered %d %s", status, http.StatusText(status))
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return topology.Reject(fmt.Errorf("%w: %.*q", err, maxQuote, p.hide.Replace(string(bytes.TrimSpace(answer)))))
	}
	if pause := retryAfter(response.Header.Get("Retry-After")); pause > 0 {
		p.resume.Store(time.Now().Add(pause).UnixNano())
	}
	return err
}

func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fmt.Errorf("post to the webhook: %w", err)
}

// retryAfter reads a number of seconds or a date.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxPause)
	}
	date, _ := http.ParseTime(text)
	return min(time.Until(date), maxPause)
}
