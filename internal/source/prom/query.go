package prom

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
)

// Result is the upstream's answer to a query.
type Result struct {
	series.Vector
	Warnings, Infos []string
	Partial         bool // a part of the upstream did not answer
}

// whyPartial returns an [ErrPartial] if a part of the upstream's storage may not have answered.
func (r Result) whyPartial() error {
	fromStorage := func(warning string) bool { return !strings.HasPrefix(warning, "PromQL ") }
	if i := slices.IndexFunc(r.Warnings, fromStorage); i >= 0 {
		return fmt.Errorf("%w: %.200s", ErrPartial, r.Warnings[i])
	}
	if r.Partial {
		return ErrPartial
	}
	return nil
}

// Query evaluates PromQL on a grid. A grid of one instant is asked as an instant query, which
// keeps the order of its series.
func (c *Client) Query(ctx context.Context, query string, grid series.Grid) (Result, error) {
	return c.query(ctx, query, grid, url.Values{}, maxAnswer)
}

func (c *Client) query(ctx context.Context, query string, grid series.Grid, params url.Values, maxBytes int64) (Result, error) {
	path := "/api/v1/query"
	if params.Set("query", query); grid.Len > 1 {
		path += "_range"
		params.Set("start", Seconds(grid.Start))
		params.Set("end", Seconds(grid.End()))
		params.Set("step", milliseconds(grid.Step))
	} else {
		params.Set("time", Seconds(grid.Start))
	}
	// Thanos and VictoriaMetrics then fail rather than answer without a part of their storage.
	params.Set("partial_response", "false")
	params.Set("deny_partial_response", "1")
	e, err := c.callWithin(ctx, http.MethodPost, path, params, maxBytes)
	if err != nil {
		return Result{}, err
	}
	v, err := ParseData(e.Data, grid)
	return Result{Vector: v, Warnings: e.Warnings, Infos: e.Infos, Partial: e.IsPartial}, err
}

// ParseWhole reads the body of a query's answer, with some Content-Encoding. It fails unless that
// is a success without warnings, and on the grid.
func ParseWhole(body []byte, encoding string, grid series.Grid) (series.Vector, error) {
	const mostInflated = 64 << 20
	var text io.Reader = bytes.NewReader(body)
	if encoding == "gzip" {
		inflated, err := gzip.NewReader(text)
		if err != nil {
			return series.Vector{}, err
		}
		text = io.LimitReader(inflated, mostInflated)
	}
	var e envelope
	if err := json.NewDecoder(text).Decode(&e); err != nil {
		return series.Vector{}, err
	}
	e.separateInfos()
	if e.Status != "success" || e.IsPartial || len(e.Warnings) > 0 {
		return series.Vector{}, ErrPartial
	}
	return ParseData(e.Data, grid)
}

// ParseData reads the "data" of a query's answer, whose points must lie on the grid.
func ParseData(data []byte, grid series.Grid) (v series.Vector, err error) {
	v.Grid = grid
	parsed := gjson.ParseBytes(data)
	result := parsed.Get("result")
	switch kind := parsed.Get("resultType").Str; kind {
	case "scalar":
		s := series.Series{Labels: labelset.Empty}
		err = addPoint(&s, result, grid)
		v.Series = append(v.Series, s)
	case "vector", "matrix":
		result.ForEach(func(_, item gjson.Result) bool {
			var s series.Series
			if s, err = parseSeries(item, grid); len(s.Values) > 0 {
				v.Series = append(v.Series, s)
			}
			return err == nil
		})
	default:
		err = fmt.Errorf("a result of type %q: %w", kind, samples.ErrUnsupported)
	}
	return v, err
}

func parseSeries(item gjson.Result, grid series.Grid) (s series.Series, err error) {
	s.Labels = labelset.Empty
	var histograms series.Series
	item.ForEach(func(key, field gjson.Result) bool {
		switch key.Str {
		case "metric":
			var labels map[string]string
			err = json.Unmarshal([]byte(field.Raw), &labels)
			s.Labels = labelset.FromMap(labels)
		case "value":
			err = addPoint(&s, field, grid)
		case "values":
			field.ForEach(func(_, point gjson.Result) bool {
				err = addPoint(&s, point, grid)
				return err == nil
			})
		case "histogram":
			err = addHistogram(&histograms, field, grid)
		case "histograms":
			field.ForEach(func(_, point gjson.Result) bool {
				err = addHistogram(&histograms, point, grid)
				return err == nil
			})
		}
		return err == nil
	})
	if err != nil || len(histograms.Values) == 0 {
		return s, err
	}
	histograms.Labels = s.Labels
	if len(s.Values) == 0 {
		return histograms, nil
	}
	return series.Merge([]series.Series{s, histograms})[0], nil
}

func addHistogram(s *series.Series, point gjson.Result, grid series.Grid) (err error) {
	number := func(text gjson.Result) float64 {
		f, failure := strconv.ParseFloat(text.Str, 64)
		if failure != nil {
			err = errMalformedPoint
		}
		return f
	}
	pair := point.Array()
	if len(pair) != 2 {
		return errMalformedPoint
	}
	var buckets []native.Bucket
	for _, bucket := range pair[1].Get("buckets").Array() {
		const mostEnds = 3
		fields := bucket.Array()
		if len(fields) != 4 || fields[0].Uint() > mostEnds {
			return errMalformedPoint
		}
		buckets = append(buckets, native.Bucket{Ends: int(fields[0].Uint()), Lower: number(fields[1]), Upper: number(fields[2]), Count: number(fields[3])})
	}
	h := native.Listed(number(pair[1].Get("count")), number(pair[1].Get("sum")), buckets)
	if err != nil {
		return err
	}
	if !addValue(s, pair[0], math.NaN(), grid) {
		return fmt.Errorf("the upstream sent a histogram at %s, %w", pair[0].Raw, errOffGrid)
	}
	s.Histograms = append(s.Histograms, make([]*native.Histogram, len(s.Values)-len(s.Histograms))...)
	s.Histograms[len(s.Values)-1] = h
	return nil
}

var (
	errOffGrid        = errors.New("which was not asked for")
	errMalformedPoint = errors.New("the upstream sent a malformed point")
)

func addPoint(s *series.Series, point gjson.Result, grid series.Grid) error {
	var pair []gjson.Result
	point.ForEach(func(_, part gjson.Result) bool { pair = append(pair, part); return true })
	if len(pair) != 2 {
		return errMalformedPoint
	}
	value, err := strconv.ParseFloat(pair[1].Str, 64)
	if err != nil || !addValue(s, pair[0], value, grid) {
		return fmt.Errorf("the upstream sent the point %s, %w", point.Raw, errOffGrid)
	}
	return nil
}

// addValue reports whether a time is on the grid, and after the series' last.
func addValue(s *series.Series, seconds gjson.Result, value float64, grid series.Grid) bool {
	t := int64(math.Round(seconds.Num * 1000))
	i, j := grid.Between(t, t)
	if len(s.Values) == 0 {
		s.From = i
	}
	if i == j || i < s.From+len(s.Values) {
		return false
	}
	for s.From+len(s.Values) < i {
		s.Values = append(s.Values, series.Absent)
	}
	s.Values = append(s.Values, value)
	return true
}

// MaxSeries is the most series of one metric that are listed for statistics.
const MaxSeries = 200_000

// Series lists the series that a selector has had in [from, to], at most MaxSeries of them.
func (c *Client) Series(ctx context.Context, selector string, from, to int64) ([]labelset.Set, error) {
	e, err := c.call(ctx, http.MethodPost, "/api/v1/series", url.Values{
		"match[]": {selector}, "start": {Seconds(from)}, "end": {Seconds(to)}, "limit": {strconv.Itoa(MaxSeries)},
	})
	if err != nil {
		return nil, err
	}
	var all []labelset.Set
	labels := map[string]string{}
	gjson.ParseBytes(e.Data).ForEach(func(_, item gjson.Result) bool {
		clear(labels)
		item.ForEach(func(name, value gjson.Result) bool { labels[name.Str] = value.Str; return true })
		all = append(all, labelset.FromMap(labels))
		return len(all) < MaxSeries
	})
	return all, nil
}

// LabelNames lists the labels that a selector's series have.
func (c *Client) LabelNames(ctx context.Context, selector string) ([]string, error) {
	return c.list(ctx, "/api/v1/labels", url.Values{"match[]": {selector}})
}

// MetricNames lists the upstream's metrics.
func (c *Client) MetricNames(ctx context.Context) ([]string, error) {
	return c.list(ctx, "/api/v1/label/__name__/values", nil)
}

func (c *Client) list(ctx context.Context, path string, params url.Values) (names []string, err error) {
	e, err := c.call(ctx, http.MethodGet, path, params)
	if err == nil {
		err = json.Unmarshal(e.Data, &names)
	}
	return names, err
}
