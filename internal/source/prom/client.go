// Package prom talks to the upstream: it learns its semantics by probing, reads raw samples by
// remote read, and asks it queries.
package prom

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Client is a connection to one upstream, as one identity.
type Client struct {
	base *url.URL
	http *http.Client
	// reconnect is how many of the next requests end their connection.
	reconnect atomic.Int64
}

// ParseURL checks an upstream's address, which may have a path prefix.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the upstream must be a URL like http://127.0.0.1:9090") // it may hold a password, so it is not repeated
	}
	u.Path = strings.TrimSuffix(u.Path, "/")
	return u, nil
}

// NewClient returns a client that sends its requests through a transport.
func NewClient(base *url.URL, transport http.RoundTripper) *Client {
	return &Client{base: base, http: &http.Client{Transport: transport}}
}

// Address returns the upstream's URL without credentials or parameters, fit to be shown.
func (c *Client) Address() string {
	return (&url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: c.base.Path}).String()
}

// dropConnections lets a load balancer that picks a server for each connection pick again.
func (c *Client) dropConnections() { c.reconnect.Store(1) }

func (c *Client) send(ctx context.Context, method, path string, query url.Values, header http.Header, body io.Reader) (*http.Response, error) {
	u := c.base.JoinPath(path)
	all := u.Query()
	for name, values := range query {
		all[name] = values
	}
	u.RawQuery = all.Encode()
	req, err := http.NewRequestWithContext(ctx, method, u.String(), body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Close = c.reconnect.Add(-1) >= 0
	req.Header.Set("User-Agent", "asapd")
	resp, err := c.http.Do(req)
	if failure := (*url.Error)(nil); errors.As(err, &failure) {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, failure.Err)
	}
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	const enough = 1 << 12
	text, _ := io.ReadAll(io.LimitReader(resp.Body, enough)) // whatever arrived explains the status
	var refusal struct{ ErrorType, Error string }
	if json.Unmarshal(text, &refusal) != nil || refusal.Error == "" {
		refusal.Error = strings.TrimSpace(string(text))
	}
	return nil, &Error{Status: resp.StatusCode, Type: refusal.ErrorType, Message: refusal.Error}
}

// envelope is the outside of every answer of the HTTP API.
type envelope struct {
	Status    string
	Data      json.RawMessage
	Warnings  []string
	Infos     []string
	IsPartial bool // VictoriaMetrics: some storage did not answer
}

var errNotPrometheus = errors.New("did not answer as Prometheus does")

// maxAnswer bounds an answer that is read into memory.
const maxAnswer = 1 << 30

func (c *Client) call(ctx context.Context, method, path string, params url.Values) (envelope, error) {
	return c.callWithin(ctx, method, path, params, maxAnswer)
}

func (c *Client) callWithin(ctx context.Context, method, path string, params url.Values, maxBytes int64) (e envelope, err error) {
	var resp *http.Response
	if method == http.MethodPost {
		header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		if params.Has("nocache") { // that is VictoriaMetrics' word; this is Thanos's and Mimir's
			header.Set("Cache-Control", "no-store")
		}
		resp, err = c.send(ctx, method, path, nil, header, strings.NewReader(params.Encode()))
	} else {
		resp, err = c.send(ctx, method, path, params, http.Header{}, nil)
	}
	if err != nil {
		return e, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBytes+1))
	if err != nil {
		return e, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if int64(len(body)) > maxBytes {
		return e, ErrTooLarge
	}
	if json.Unmarshal(body, &e) != nil || e.Status != "success" {
		return e, fmt.Errorf("%s%s %w", c.Address(), path, errNotPrometheus)
	}
	e.separateInfos()
	return e, nil
}

// separateInfos moves advice out of the warnings, where Thanos and Prometheus before 2.54 put it.
func (e *envelope) separateInfos() {
	var warnings []string
	for _, text := range e.Warnings {
		if strings.HasPrefix(text, "PromQL info:") {
			e.Infos = append(e.Infos, text)
		} else {
			warnings = append(warnings, text)
		}
	}
	e.Warnings = warnings
}

// Seconds spells a time in milliseconds as the API takes it. A fraction is spelled as a date,
// which no parser has to round.
func Seconds(ms int64) string {
	if ms%1000 == 0 {
		return strconv.FormatInt(ms/1000, 10)
	}
	return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano)
}

func milliseconds(ms int64) string { return strconv.FormatInt(ms, 10) + "ms" }

// probeTimeout bounds each of the small requests that describe the upstream.
const probeTimeout = 10 * time.Second
