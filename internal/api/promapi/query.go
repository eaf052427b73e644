package promapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/timeseries"
)

// Describe sets the headers that say where an answer came from, and what it promises.
func Describe(h http.Header, a timeseries.Answer) {
	h["X-Asap-Source"], h["X-Asap-Guarantee"] = []string{a.Source}, []string{a.Guarantee.String()}
	if !a.AsOf.IsZero() {
		h["X-Asap-As-Of"] = []string{a.AsOf.UTC().Format("2006-01-02T15:04:05.000Z")}
	}
	if a.Reason != "" { // it may quote a query, so it is cut and escaped to stay one short line of ASCII
		const longest = 400
		quoted := strconv.QuoteToASCII(a.Reason[:min(len(a.Reason), longest)])
		h["X-Asap-Reason"] = []string{strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)}
	}
}

func (s *Server) query(w http.ResponseWriter, r *http.Request, instant bool) {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		s.pass(w, r)
		return
	}
	began := time.Now()
	form, err := readForm(r)
	if errors.Is(err, errTooLarge) {
		s.refuseBody(w)
		return
	}
	if len(form.Get("query")) > MaxQueryLength {
		s.metrics.refused.WithLabelValues("query").Inc()
		Fail(w, http.StatusBadRequest, "bad_data", "the query is over asapd's limit of 1 MiB")
		return
	}
	if promql.TooDeep(form.Get("query")) {
		s.metrics.refused.WithLabelValues("nesting").Inc()
		Fail(w, http.StatusBadRequest, "bad_data", promql.ErrTooDeep.Error())
		return
	}
	accuracy, accuracyErr := AccuracyOf(form, r.Header)
	if accuracyErr != nil {
		Fail(w, http.StatusBadRequest, "bad_data", accuracyErr.Error())
		return
	}
	var request timeseries.Request
	if err == nil {
		request, err = s.admit(r, form, instant)
		request.Accuracy = accuracy
	}
	limit := s.timeLimit(form.Get("timeout"))
	answer := timeseries.Answer{Source: planfile.FromUpstream}
	if err != nil {
		answer.Cause, answer.Reason = routing.Request, err.Error()
	} else {
		ctx, cancel := context.WithDeadline(r.Context(), began.Add(limit))
		defer cancel()
		body, asked := buffer(), request
		defer bodies.Put(body)
		asked.JSON = (*body)[:0]
		answer = s.Series.Answer(ctx, asked)
		if answer.JSON != nil {
			*body = answer.JSON
		}
	}
	Describe(w.Header(), answer)
	admitted := err == nil
	rehearsed := s.rehearse(r.Context(), request, admitted)
	answered := answer.Source != planfile.FromUpstream
	if answered {
		s.allowOrigin(w.Header(), r)
		writeBody(w, r, answer.JSON)
	} else {
		s.forward(w, r, began.Add(limit), limit, func(resp *http.Response) {
			answered = resp.StatusCode == http.StatusOK
			if admitted {
				watch(resp, answer.Keeps(), func(reply timeseries.Reply) {
					reply.Took = time.Since(began)
					s.Series.Forwarded(request, answer, reply)
				})
			}
		})
	}
	took := time.Since(began)
	s.metrics.answers.WithLabelValues(answer.Source).Observe(took.Seconds())
	if answer.Source != planfile.FromState {
		s.metrics.forwarded.WithLabelValues(answer.Source, string(answer.Cause)).Inc()
	}
	if answered {
		s.record(w, request, measure.Answer{Source: answer.Source, Reason: answer.Reason, Took: took}, rehearsed)
	}
}

// whyNotFromStates says why a request's caller or headers rule the states out, if so.
func (s *Server) whyNotFromStates(r *http.Request) error {
	if why := s.stateRefusal(r); why != "" {
		return errors.New(why)
	}
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Prometheus-") {
			return errors.New("the header " + name + " may change the answer")
		}
	}
	return nil
}

// admit returns the request for the maintainer, or why the upstream has to answer.
func (s *Server) admit(r *http.Request, form url.Values, instant bool) (timeseries.Request, error) {
	if err := s.whyNotFromStates(r); err != nil {
		return timeseries.Request{}, err
	}
	if _, err := ParseDuration(form.Get("timeout")); err != nil && form.Get("timeout") != "" {
		return timeseries.Request{}, err
	}
	form, err := s.Identity.WithoutParameters(form)
	if err != nil {
		return timeseries.Request{}, err
	}
	return ParseRequest(form, instant, s.Series.Now())
}
