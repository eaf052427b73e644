package grafanasim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// The paths at which PromQL is evaluated.
const (
	RangePath   = "/api/v1/query_range"
	InstantPath = "/api/v1/query"
)

// panelsAtOnce is how many connections a browser opens to one server.
const panelsAtOnce = 6

// Request is one call of Prometheus's API.
type Request struct {
	Panel  int    // its place on the screen, from 1; 0 for a variable's request
	Title  string // the panel's, or the variable's $name
	Method string
	Path   string
	Form   url.Values
}

// Exchange is a request with its reply.
type Exchange struct {
	Request
	Status int
	Header http.Header
	Body   []byte
	Took   time.Duration
}

// Replay sends a page's requests as they were first sent: the variables' in turn, then six panels
// at a time, each with its own requests in turn.
func (b Browser) Replay(ctx context.Context, requests []Request) (*Page, error) {
	began := time.Now()
	page := &Page{Exchanges: make([]Exchange, len(requests))}
	byPanel := map[int][]int{} // positions in requests
	lastPanel := 0
	for i, request := range requests {
		byPanel[request.Panel] = append(byPanel[request.Panel], i)
		lastPanel = max(lastPanel, request.Panel)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(panelsAtOnce)
	sendInTurn := func(positions []int) error {
		for _, i := range positions {
			exchange, err := b.send(ctx, requests[i])
			if err != nil {
				return err
			}
			page.Exchanges[i] = exchange
		}
		return nil
	}

	variablesErr := sendInTurn(byPanel[0])
	for panel := 1; panel <= lastPanel && variablesErr == nil; panel++ {
		group.Go(func() error { return sendInTurn(byPanel[panel]) })
	}
	if err := errors.Join(variablesErr, group.Wait()); err != nil {
		return nil, err
	}
	page.Took = time.Since(began)
	return page, nil
}

func (b Browser) send(ctx context.Context, r Request) (Exchange, error) {
	request, err := r.toHTTP(ctx, b.URL)
	if err != nil {
		return Exchange{}, err
	}
	began := time.Now()
	response, err := b.Transport.RoundTrip(request)
	if err != nil {
		return Exchange{}, fmt.Errorf("%s: %w", r.Path, err)
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(response.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(response.Body); err != nil {
		return Exchange{}, fmt.Errorf("%s: %w", r.Path, err)
	}
	return Exchange{Request: r, Status: response.StatusCode, Header: response.Header, Body: body.Bytes(), Took: time.Since(began)}, nil
}

func (r Request) toHTTP(ctx context.Context, server string) (*http.Request, error) {
	address := strings.TrimSuffix(server, "/") + r.Path
	if r.Method == http.MethodGet {
		return http.NewRequestWithContext(ctx, r.Method, address+"?"+r.Form.Encode(), http.NoBody)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, address, strings.NewReader(r.Form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request, nil
}
