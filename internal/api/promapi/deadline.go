package promapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

var errNoAnswer = errors.New("the upstream did not answer in time")

// timeLimit returns how long the upstream is given for a request with some timeout parameter.
// That is a little longer than it gives itself, so that its own error comes first.
func (s *Server) timeLimit(parameter string) time.Duration {
	const usual, margin = 2 * time.Minute, time.Second
	profile, _ := s.Series.Profile()
	asked, err := ParseDuration(parameter)
	if err != nil {
		return cmp.Or(profile.QueryTimeout, usual) + margin
	}
	return min(asked, cmp.Or(profile.QueryTimeout, asked)) + margin
}

// forward proxies a request that reads. It gives up if the answer has not begun by a deadline, or
// then stops for as long as a query may take. The answer is shown to a function before it is passed on.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, deadline time.Time, patience time.Duration, show func(*http.Response)) {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	timer := time.AfterFunc(time.Until(deadline), func() { cancel(errNoAnswer) })
	defer timer.Stop()
	proxy := *s.proxy
	proxy.ModifyResponse = func(resp *http.Response) error {
		timer.Stop()
		if !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
			resp.Body = &impatientBody{resp.Body, timer, patience}
		}
		show(resp)
		return s.proxy.ModifyResponse(resp)
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// impatientBody runs a timer during each read.
type impatientBody struct {
	io.ReadCloser
	timer    *time.Timer
	patience time.Duration
}

func (b *impatientBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}
