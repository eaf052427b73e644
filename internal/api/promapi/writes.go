package promapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/ir"
)

// extent is the samples that a write may change.
type extent struct {
	metrics func(name string) bool
	span    history.Span
}

// write proxies a request that may change the upstream. The states forget what it touches before
// the caller has the answer, even a failure: a write may have been applied in part.
func (s *Server) write(w http.ResponseWriter, r *http.Request) {
	touched, err := extentOf(r)
	forget := func() { s.Series.Invalidate(touched.metrics, touched.span) }
	if err != nil {
		forget = s.Series.Recheck
	}
	proxy := *s.proxy
	proxy.Transport = s.Identity.Primary()
	proxy.ModifyResponse = func(resp *http.Response) error {
		refused := []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed}
		if !slices.Contains(refused, resp.StatusCode) {
			forget()
		}
		return s.proxy.ModifyResponse(resp)
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, err error) {
		forget()
		s.proxy.ErrorHandler(w, r, err)
	}
	proxy.ServeHTTP(w, r)
}

var errUnknownExtent = errors.New("what it changes is not known")

func extentOf(r *http.Request) (extent, error) {
	switch route := routeOf(r); {
	case route == "/api/v1/admin/tsdb/delete_series":
		form, err := readForm(r)
		if err != nil {
			return extent{}, err
		}
		return parseExtent(form)
	case route == "/api/v1/write" || route == "/api/v1/push" || route == "/api/v1/receive":
		return remoteWriteExtent(r)
	case strings.HasPrefix(route, "/debug/") || strings.Contains(route, "snapshot"):
		return extent{metrics: func(string) bool { return false }, span: history.Never}, nil
	}
	return extent{}, errUnknownExtent
}

// parseSpan reads the parameters start and end, of which either may be left out.
func parseSpan(form url.Values) (history.Span, error) {
	span := history.Always
	for name, bound := range map[string]*int64{"start": &span.From, "end": &span.To} {
		if form.Get(name) == "" {
			continue
		}
		t, err := ParseTime(form.Get(name))
		if err != nil {
			return span, fmt.Errorf("%s: %w", name, err)
		}
		*bound = t.UnixMilli()
	}
	if span.Empty() {
		return span, errors.New("the end is before the start")
	}
	return span, nil
}

// parseExtent reads the parameters match[], start and end.
func parseExtent(form url.Values) (extent, error) {
	span, err := parseSpan(form)
	if err != nil {
		return extent{}, err
	}
	selectors, err := parser.NewParser(parser.Options{}).ParseMetricSelectors(form["match[]"])
	if err != nil {
		return extent{}, fmt.Errorf("match[]: %w", err)
	}
	return extent{span: span, metrics: func(name string) bool {
		rejects := func(m *labels.Matcher) bool { return m.Name == ir.MetricName && !m.Matches(name) }
		return slices.ContainsFunc(selectors, func(matchers []*labels.Matcher) bool { return !slices.ContainsFunc(matchers, rejects) })
	}}, nil
}

func remoteWriteExtent(r *http.Request) (extent, error) {
	const mostDecoded = 8 * MaxBody
	packed, err := keepBody(r)
	if err != nil {
		return extent{}, err
	}
	if size, err := snappy.DecodedLen(packed); err != nil || size > mostDecoded {
		return extent{}, errUnknownExtent
	}
	body, err := snappy.Decode(nil, packed)
	if err != nil {
		return extent{}, err
	}
	w := written{names: map[string]bool{}, span: history.Never}
	if strings.Contains(r.Header.Get("Content-Type"), "io.prometheus.write.v2") {
		err = w.readVersion2(body)
	} else {
		err = w.readVersion1(body)
	}
	return extent{span: w.span, metrics: func(name string) bool { return w.names[name] }}, err
}

// written is the metrics and times of a remote write.
type written struct {
	names map[string]bool
	span  history.Span
}

func (w *written) at(t int64) {
	t = min(max(t, history.Always.From), history.Always.To)
	w.span = w.span.Hull(history.Span{From: t, To: t})
}

func (w *written) readVersion1(body []byte) error {
	var request prompb.WriteRequest
	if err := request.Unmarshal(body); err != nil {
		return err
	}
	for _, series := range request.Timeseries {
		for _, l := range series.Labels {
			if l.Name == ir.MetricName {
				w.names[l.Value] = true
			}
		}
		for _, sample := range series.Samples {
			w.at(sample.Timestamp)
		}
		for _, histogram := range series.Histograms {
			w.at(histogram.Timestamp)
		}
	}
	return nil
}

func (w *written) readVersion2(body []byte) error {
	var request writev2.Request
	if err := request.Unmarshal(body); err != nil {
		return err
	}
	var builder labels.ScratchBuilder
	for _, series := range request.Timeseries {
		set, err := series.ToLabels(&builder, request.Symbols)
		if err != nil {
			return err
		}
		w.names[set.Get(ir.MetricName)] = true
		for _, sample := range series.Samples {
			w.at(sample.Timestamp)
		}
		for _, histogram := range series.Histograms {
			w.at(histogram.Timestamp)
		}
	}
	return nil
}

// ForgetTable drops the states over a table.
type ForgetTable func(ctx context.Context, name string) error

// HandleInvalidate adds the route that makes asapd forget what it holds of some series or tables.
func (s *Server) HandleInvalidate(forgetTable ForgetTable) {
	s.HandleData("POST /asap/api/invalidate", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.invalidate(r, forgetTable); err != nil {
			Fail(w, http.StatusBadRequest, "bad_data", err.Error())
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"status":"success"}` + "\n")) // the caller has gone
	}))
}

func (s *Server) invalidate(r *http.Request, forgetTable ForgetTable) error {
	form, err := readForm(r)
	if err != nil {
		return err
	}
	for name := range form {
		if !slices.Contains([]string{"match[]", "table", "start", "end"}, name) {
			return fmt.Errorf("there is no parameter %q; there are match[], table, start and end", name)
		}
	}
	touched, err := parseExtent(form)
	switch {
	case err != nil:
		return err
	case !form.Has("match[]") && !form.Has("table"):
		return errors.New(`say what to forget, with match[] or table; match[]={__name__=~".+"} is all series`)
	case form.Has("match[]") && s.Series == nil:
		return errors.New("match[]: asapd was started without --upstream")
	case form.Has("match[]"):
		s.Series.Invalidate(touched.metrics, touched.span)
	}
	for _, table := range form["table"] {
		if err := forgetTable(r.Context(), table); err != nil {
			return err
		}
	}
	return nil
}
