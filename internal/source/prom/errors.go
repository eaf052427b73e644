package prom

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/engine/series"
)

// ErrUnreachable marks a request that got no answer.
var ErrUnreachable = errors.New("the upstream cannot be reached")

// Error is an answer of the upstream that is not a success.
type Error struct {
	Status  int
	Type    string
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("the upstream answered %d: %s", e.Status, e.Message)
}

// IsOutage reports whether an error is the upstream's as a whole, rather than one query's.
func IsOutage(err error) bool {
	if errors.As(err, &isolated{}) {
		return false
	}
	var refusal *Error
	if errors.As(err, &refusal) {
		return refusal.Status > http.StatusNotImplemented || refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusUnauthorized
	}
	return slices.ContainsFunc([]error{ErrUnreachable, ErrOtherServer, ErrServerByQuery, context.DeadlineExceeded, context.Canceled},
		func(cause error) bool { return errors.Is(err, cause) })
}

// isHiccup reports whether a request may well work if it is made again at once.
func isHiccup(err error) bool {
	var refusal *Error
	if errors.As(err, &refusal) {
		return (refusal.Status == http.StatusBadGateway || refusal.Status == http.StatusServiceUnavailable) && !TooMuch(err)
	}
	return errors.Is(err, ErrUnreachable)
}

// Ping asks a query that costs nothing.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.Query(ctx, "1", series.Instant(probeTime))
	return err
}

// isolated is the failure of one request, at a time when the upstream answered others.
type isolated struct{ error }

func (e isolated) Unwrap() error { return e.error }

// Isolate returns a request's error such that it is no outage if the upstream answers other queries.
// The error itself cannot tell: Mimir answers 429 for one query that it limits, as well as for a
// tenant, and a gateway may cut off one query that is slow.
func (c *Client) Isolate(ctx context.Context, err error) error {
	if !IsOutage(err) || errors.Is(err, ErrOtherServer) || errors.Is(err, ErrServerByQuery) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if c.Ping(ctx) != nil {
		return err
	}
	return isolated{err}
}

// limitWords are in the messages with which Prometheus, Thanos, Mimir and VictoriaMetrics refuse a
// query for its size. None of them has a status or a type for that.
var limitWords = []string{
	"too many", "exceed", "limit", "-search.max", "not enough memory", "timeout", "timed out", "deadline", "resourceexhausted",
}

// healthWords are in messages that have one of the limitWords, but are about the upstream's own
// health or load. A smaller query would fail as well.
var healthWords = []string{
	"unhealthy", "outstanding requests", "too many requests", "open files", "rate limit", "concurren", "inflight", "dial tcp", "connection",
}

// TooMuch reports whether a query that failed may work over fewer instants.
func TooMuch(err error) bool {
	var refusal *Error
	if !errors.As(err, &refusal) {
		return errors.Is(err, ErrTooLarge) || errors.Is(err, context.DeadlineExceeded)
	}
	switch refusal.Status {
	case http.StatusTooManyRequests, http.StatusUnauthorized:
		return false
	case http.StatusRequestEntityTooLarge, http.StatusGatewayTimeout:
		return true
	}
	return refusal.mentions(limitWords) && !refusal.mentions(healthWords)
}

// HasNoAnswer reports whether an error says that a query has no answer, rather than that it met a
// limit or a fault.
func HasNoAnswer(err error) bool {
	var refusal *Error
	if !errors.As(err, &refusal) || refusal.Status != http.StatusBadRequest && refusal.Status != http.StatusUnprocessableEntity {
		return false
	}
	return !refusal.mentions(limitWords) && !refusal.mentions(healthWords)
}

func (e *Error) mentions(words []string) bool {
	message := strings.ToLower(e.Type + " " + e.Message)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(message, word) })
}
