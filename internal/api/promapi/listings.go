package promapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
)

var (
	// plainLabel is a name that every version of Prometheus takes as it stands.
	plainLabel = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

	errNotListedHere = errors.New("only the upstream can say what it lists")
)

// list answers for series, label names or label values, or else forwards.
func (s *Server) list(w http.ResponseWriter, r *http.Request, of prom.Listed) {
	if r.Method != http.MethodGet && (r.Method != http.MethodPost || of == prom.ListedValues) {
		s.pass(w, r)
		return
	}
	form, err := readForm(r)
	if err == nil {
		form, err = s.Identity.WithoutParameters(form)
	}
	if err != nil || s.whyNotFromStates(r) != nil {
		s.pass(w, r)
		return
	}
	listing := prom.Listing{Selector: form.Get("match[]"), Of: of, Label: r.PathValue("name")}
	span, limit, err := parseListing(form, listing)
	if err != nil {
		s.pass(w, r)
		return
	}
	items, asOf, ok := s.Series.List(listing, span)
	if !ok || limit > 0 && len(items) > limit {
		s.pass(w, r)
		return
	}
	data := []byte("[" + strings.Join(items, ",") + "]") // series are JSON already
	if of != prom.ListedSeries && len(items) > 0 {
		data, _ = json.Marshal(items) // strings always encode
	}
	Describe(w.Header(), timeseries.Answer{Source: planfile.FromState, AsOf: asOf})
	s.allowOrigin(w.Header(), r)
	writeBody(w, r, []byte(`{"status":"success","data":`+string(data)+`}`))
}

func parseMilliseconds(text string) (int64, error) {
	t, err := ParseTime(text)
	return t.UnixMilli(), err
}

func parseListing(form url.Values, l prom.Listing) (span history.Span, limit int, err error) {
	const longestSelector = 16 << 10
	oddLabel := l.Of == prom.ListedValues && (!plainLabel.MatchString(l.Label) || strings.HasPrefix(l.Label, "U__"))
	if len(form["match[]"]) != 1 || len(l.Selector) > longestSelector || oddLabel {
		return span, 0, errNotListedHere
	}
	span = history.Always
	for name := range form {
		var failure error
		switch name {
		case "match[]":
		case "start":
			span.From, failure = parseMilliseconds(form.Get(name))
		case "end":
			span.To, failure = parseMilliseconds(form.Get(name))
		case "limit":
			limit, failure = strconv.Atoi(form.Get(name))
		default:
			failure = errNotListedHere
		}
		err = errors.Join(err, failure)
	}
	if limit < 0 || span.Empty() {
		err = errNotListedHere
	}
	return span, limit, err
}
