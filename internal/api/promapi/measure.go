package promapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/workload"
)

func measured(r timeseries.Request) measure.Request {
	m := measure.Request{Language: workload.PromQL, Text: r.Query}
	if !r.Instant {
		m.Range = time.Duration(r.End-r.Grid.Start) * time.Millisecond
		m.Step = time.Duration(r.Grid.Step) * time.Millisecond
	}
	return m
}

// rehearse, in shadow mode, has states answer a request while it is forwarded. It returns nil if they may not.
func (s *Server) rehearse(ctx context.Context, r timeseries.Request, admitted bool) <-chan measure.Answer {
	if !s.Series.Shadow || !admitted {
		return nil
	}
	done := make(chan measure.Answer, 1)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeLimit("")) // the caller may leave with its answer
	go func() {
		defer cancel()
		began := time.Now()
		body := buffer()
		defer bodies.Put(body)
		r.JSON = (*body)[:0]
		would := s.Series.Rehearse(ctx, r)
		if would.JSON != nil {
			*body = would.JSON
		}
		done <- measure.Answer{Source: would.Source, Reason: would.Reason, Took: time.Since(began)}
	}()
	return done
}

// record notes the time of a request that was answered. In shadow mode it first waits for its rehearsal, if it has one.
func (s *Server) record(w http.ResponseWriter, r timeseries.Request, a measure.Answer, rehearsed <-chan measure.Answer) {
	request := measured(r)
	if !s.Series.Shadow {
		s.Series.Requests.Record(request, a)
		return
	}
	would := a
	if rehearsed != nil {
		_ = http.NewResponseController(w).Flush() // the caller has gone
		would = <-rehearsed
	}
	s.Series.Requests.AwaitRehearsal(request)
	s.Series.Requests.RecordRehearsal(request, would, a.Took)
}

// Upstream returns a handler that forwards a query past the states, and notes its time to compare
// theirs with. It is nil without an upstream.
func (s *Server) Upstream() http.Handler {
	if s.proxy == nil {
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		form, err := readForm(r)
		if errors.Is(err, errTooLarge) {
			s.refuseBody(w)
			return
		}
		answered := false
		limit := s.timeLimit(form.Get("timeout"))
		s.forward(w, r, began.Add(limit), limit, func(resp *http.Response) { answered = resp.StatusCode == http.StatusOK })
		request, err := s.admit(r, form, strings.HasSuffix(r.URL.Path, "/query"))
		if answered && err == nil {
			s.Series.Requests.RecordReference(measured(request), time.Since(began))
		}
	})
}
