package promsim

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/internal/engine/samples"
)

// Server is the API over a storage.
type Server struct {
	*http.ServeMux
	Storage *Storage
	Now     func() time.Time
	engine  *promql.Engine
	parser  parser.Parser
}

// NewServer returns a Prometheus with default settings.
func NewServer(storage *Storage, now func() time.Time) *Server {
	s := &Server{ServeMux: http.NewServeMux(), Storage: storage, Now: now, parser: parser.NewParser(parser.Options{})}
	s.engine = promql.NewEngine(promql.EngineOpts{
		MaxSamples: 50_000_000, Timeout: 2 * time.Minute, EnableAtModifier: true, EnableNegativeOffset: true, Parser: s.parser,
		NoStepSubqueryIntervalFn: func(int64) int64 { return time.Minute.Milliseconds() },
	})
	s.HandleFunc("/api/v1/query", s.query)
	s.HandleFunc("/api/v1/query_range", s.query)
	s.HandleFunc("/api/v1/read", s.read)
	s.HandleFunc("/api/v1/series", s.list)
	s.HandleFunc("/api/v1/labels", s.list)
	s.HandleFunc("/api/v1/label/{name}/values", s.list)
	for path, data := range map[string]string{
		"status/flags": `{"query.lookback-delta":"5m"}`, "status/config": `{"yaml":"global:\n  evaluation_interval: 1m\n"}`,
		"status/buildinfo": `{"version":"3.16.0"}`, "rules": `{"groups":[]}`, "metadata": `{}`,
	} {
		s.HandleFunc("/api/v1/"+path, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, answer{Data: []byte(data)}) })
	}
	return s
}

// Transport returns a transport that hands requests straight to a handler, without a network.
func Transport(h http.Handler) http.RoundTripper { return direct{h} }

type direct struct{ handler http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	r, recorder := r.Clone(r.Context()), httptest.NewRecorder()
	r.Body, r.URL.Path = cmp.Or(r.Body, io.ReadCloser(http.NoBody)), cmp.Or(r.URL.Path, "/")
	if r.URL.Path[0] != '/' {
		r.URL.Path = "/" + r.URL.Path
	}
	d.handler.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

type answer struct {
	Status    string          `json:"status"`
	Data      json.RawMessage `json:"data,omitempty"`
	ErrorType string          `json:"errorType,omitempty"`
	Error     string          `json:"error,omitempty"`
	Warnings  []string        `json:"warnings,omitempty"`
}

func reply(w http.ResponseWriter, status int, a answer) {
	if a.Status = "success"; status != http.StatusOK {
		a.Status = "error"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(a) // the caller has gone
}

func badData(w http.ResponseWriter, err error) {
	reply(w, http.StatusBadRequest, answer{ErrorType: "bad_data", Error: err.Error()})
}

func timeOf(text string, byDefault time.Time) (time.Time, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return time.UnixMilli(int64(math.Round(seconds * 1000))), nil
	}
	if text == "" {
		return byDefault, nil
	}
	return time.Parse(time.RFC3339Nano, text)
}

func (s *Server) newQuery(r *http.Request) (promql.Query, error) {
	if r.URL.Path == "/api/v1/query" {
		at, err := timeOf(r.FormValue("time"), s.Now())
		if err != nil {
			return nil, err
		}
		return s.engine.NewInstantQuery(r.Context(), s.Storage, nil, r.FormValue("query"), at)
	}
	start, startErr := timeOf(r.FormValue("start"), time.Time{})
	end, endErr := timeOf(r.FormValue("end"), time.Time{})
	step, _ := model.ParseDuration(r.FormValue("step"))
	if seconds, err := strconv.ParseFloat(r.FormValue("step"), 64); err == nil {
		step = model.Duration(seconds * 1e9)
	}
	if step <= 0 || end.Before(start) || end.Sub(start)/time.Duration(step) > 11000 {
		endErr = errors.New("the range needs a start, an end, and a step that gives at most 11,000 points")
	}
	if err := errors.Join(startErr, endErr); err != nil {
		return nil, err
	}
	return s.engine.NewRangeQuery(r.Context(), s.Storage, nil, r.FormValue("query"), start, end, time.Duration(step))
}

func (s *Server) query(w http.ResponseWriter, r *http.Request) {
	q, err := s.newQuery(r)
	if err != nil {
		badData(w, err)
		return
	}
	defer q.Close()
	result := q.Exec(r.Context())
	if result.Err != nil {
		reply(w, http.StatusUnprocessableEntity, answer{ErrorType: "execution", Error: result.Err.Error()})
		return
	}
	value, err := json.Marshal(result.Value)
	if err != nil {
		badData(w, err)
		return
	}
	if string(value) == "null" {
		value = []byte("[]")
	}
	warnings, _ := result.Warnings.AsStrings(r.FormValue("query"), 10, 10)
	reply(w, http.StatusOK, answer{Data: slices.Concat([]byte(`{"resultType":"`+result.Value.Type()+`","result":`), value, []byte("}")), Warnings: warnings})
}

// list answers for series, label names and label values.
func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	from, fromErr := timeOf(r.FormValue("start"), time.Unix(0, 0))
	to, toErr := timeOf(r.FormValue("end"), s.Now())
	matchers, err := s.parser.ParseMetricSelector(cmp.Or(r.FormValue("match[]"), `{__name__!=""}`))
	if err = errors.Join(err, fromErr, toErr); err != nil {
		badData(w, err)
		return
	}
	sets, words := []labels.Labels{}, []string{}
	for _, one := range s.Storage.find(from.UnixMilli(), to.UnixMilli(), matchers) {
		if r.URL.Path == "/api/v1/series" {
			sets = append(sets, one.labels)
			continue
		}
		one.labels.Range(func(l labels.Label) {
			if name := r.PathValue("name"); name == "" {
				words = append(words, l.Name)
			} else if name == l.Name {
				words = append(words, l.Value)
			}
		})
	}
	slices.Sort(words)
	data, _ := json.Marshal(slices.Compact(words)) // strings and labels always encode
	if len(sets) > 0 {
		data, _ = json.Marshal(sets)
	}
	reply(w, http.StatusOK, answer{Data: data})
}

func (s *Server) read(w http.ResponseWriter, r *http.Request) {
	var request prompb.ReadRequest
	body, err := io.ReadAll(r.Body)
	if err == nil {
		body, err = snappy.Decode(nil, body)
	}
	if err = errors.Join(err, request.Unmarshal(body)); err != nil {
		badData(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse")
	for i, q := range request.Queries {
		var matchers []*labels.Matcher
		for _, m := range q.Matchers {
			matcher, err := labels.NewMatcher(labels.MatchType(m.Type), m.Name, m.Value) // the two number them alike
			if err != nil {
				badData(w, err)
				return
			}
			matchers = append(matchers, matcher)
		}
		for _, one := range s.Storage.find(q.StartTimestampMs, q.EndTimestampMs, matchers) {
			_, _ = w.Write(frame(one, i)) // the caller has gone
		}
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func frame(one stored, query int) []byte {
	const perChunk = 120
	out := &prompb.ChunkedSeries{Labels: prompb.FromLabels(one.labels, nil)}
	for i := 0; i < len(one.points.T); i += perChunk {
		chunks, err := samples.AppendChunks(nil, one.points.Slice(i, min(i+perChunk, len(one.points.T))))
		if err != nil {
			return []byte(err.Error()) // as Prometheus ends a stream that fails
		}
		for _, c := range chunks {
			encoding := prompb.Chunk_Encoding(c.Encoding()) // the two number them alike
			out.Chunks = append(out.Chunks, prompb.Chunk{MinTimeMs: c.MinTime, MaxTimeMs: c.MaxTime, Type: encoding, Data: c.Data()})
		}
	}
	message, _ := (&prompb.ChunkedReadResponse{ChunkedSeries: []*prompb.ChunkedSeries{out}, QueryIndex: int64(query)}).Marshal() // it has no field that can fail
	header := binary.BigEndian.AppendUint32(binary.AppendUvarint(nil, uint64(len(message))), crc32.Checksum(message, castagnoli))
	return append(header, message...)
}
