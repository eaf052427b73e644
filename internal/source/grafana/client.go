// Package grafana reads dashboards, library panels and data sources from a Grafana's HTTP API, and
// adds them to a workload.
package grafana

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswerBytes = 64 << 20
	// After a 429, a request is sent up to mostAttempts times, if the wait is at most longestWait.
	mostAttempts = 4
	longestWait  = 30 * time.Second
)

// Client reads from one Grafana.
type Client struct {
	base      *url.URL
	tokenFile string
	http      *http.Client
}

// NewClient returns a client for a Grafana's address, which may have a path. The token's file may be empty.
// It is read before each round of requests, so that a new token needs no restart.
func NewClient(address, tokenFile string) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--grafana must be a URL like https://grafana.example") // it may hold a password
	}
	c := &Client{base: base, tokenFile: tokenFile}
	c.http = &http.Client{Timeout: requestTimeout, CheckRedirect: c.checkRedirect}
	_, err = c.token()
	return c, err
}

// Address returns Grafana's URL without credentials or parameters, fit to be shown.
func (c *Client) Address() string {
	return c.base.Scheme + "://" + c.base.Host + strings.TrimSuffix(c.base.Path, "/")
}

// checkRedirect keeps the token at its server. Go would pass it on to a subdomain, another port or plain HTTP.
func (c *Client) checkRedirect(r *http.Request, via []*http.Request) error {
	const mostRedirects = 5
	if r.URL.Scheme != c.base.Scheme || r.URL.Host != c.base.Host {
		return fmt.Errorf("it redirects to %s://%s, which is not given the token; if that is Grafana, name it in --grafana", r.URL.Scheme, r.URL.Host)
	}
	if len(via) > mostRedirects {
		return errors.New("it redirects in a circle")
	}
	return nil
}

func (c *Client) token() (string, error) {
	if c.tokenFile == "" {
		return "", nil
	}
	content, err := os.ReadFile(c.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--grafana-token-file: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	token = strings.TrimPrefix(token, "Bearer ")
	if token == "" || !httpguts.ValidHeaderFieldValue(token) {
		return "", fmt.Errorf("--grafana-token-file: %s must hold a service account's token, on one line", c.tokenFile)
	}
	return token, nil
}

// statusError is an answer other than 200. Its body is left out, since a proxy may repeat the token there.
type statusError struct {
	status int
	wait   time.Duration // that a 429 asks for
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.status, http.StatusText(e.status))
	switch e.status {
	case http.StatusUnauthorized:
		return text + ": it needs a valid service account token in --grafana-token-file"
	case http.StatusForbidden:
		return text + ": the token may not read this"
	case http.StatusTooManyRequests:
		return text + ": it limits the rate of requests"
	}
	return text
}

func hasStatus(err error, status int) bool {
	var refusal *statusError
	return errors.As(err, &refusal) && refusal.status == status
}

// IsRefusal reports whether an error says that the address or the token is wrong, and not that Grafana is down.
func IsRefusal(err error) bool {
	return hasStatus(err, http.StatusUnauthorized) || hasStatus(err, http.StatusForbidden) || hasStatus(err, http.StatusNotFound)
}

// get decodes the answer to a request. The path must be escaped.
func get[T any](ctx context.Context, r *reading, path string, query url.Values) (answer T, _ error) {
	body, err := r.send(ctx, path, query)
	for attempt := 1; attempt < mostAttempts; attempt++ {
		var refusal *statusError
		if !errors.As(err, &refusal) || refusal.status != http.StatusTooManyRequests || refusal.wait > longestWait {
			break
		}
		select {
		case <-ctx.Done():
			return answer, ctx.Err()
		case <-time.After(refusal.wait * time.Duration(attempt)):
		}
		body, err = r.send(ctx, path, query)
	}
	if err == nil && json.Unmarshal(body, &answer) != nil {
		err = errors.New("the answer is not Grafana's JSON; a login page may be in the way")
	}
	if err != nil {
		return answer, fmt.Errorf("%s: %w", path, err)
	}
	return answer, nil
}

func (r *reading) send(ctx context.Context, path string, query url.Values) ([]byte, error) {
	address := r.base.JoinPath(path)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, errors.New("it is no valid address")
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "asapd")
	if r.bearer != "" {
		request.Header.Set("Authorization", "Bearer "+r.bearer)
	}
	response, err := r.http.Do(request)
	if failure := (*url.Error)(nil); errors.As(err, &failure) {
		return nil, failure.Err // without the URL, which a redirect may have filled with anything
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, &statusError{status: response.StatusCode, wait: retryAfter(response.Header.Get("Retry-After"))}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("the answer is larger than the limit of %d MiB", maxAnswerBytes>>20)
	}
	return body, err
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return time.Second
}
