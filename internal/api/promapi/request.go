package promapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/workload"
)

// ParseTime reads a time as Prometheus does: seconds since 1970, rounded to milliseconds, or RFC 3339.
func ParseTime(text string) (time.Time, error) {
	const farthest = 1e11 // the year 5138; what lies beyond is the upstream's to judge
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(seconds) < farthest {
		whole, part := math.Modf(seconds)
		return time.Unix(int64(whole), int64(math.Round(part*1000)/1000*1e9)), nil
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return t, fmt.Errorf("%q is neither seconds since 1970 nor a time like 2026-03-01T12:00:00Z", text)
	}
	return t, nil
}

// ParseDuration reads a positive duration as Prometheus does: seconds, or a text like 1m30s.
func ParseDuration(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < math.MaxInt64/1e9 {
		return time.Duration(seconds * 1e9), nil
	}
	d, err := model.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is neither a positive number of seconds nor a duration like 1m30s", text)
	}
	return time.Duration(d), nil
}

// MaxSteps is the most steps that a range query may have, here as in Prometheus.
const MaxSteps = 11_000

// ParseRequest reads a query's parameters. An error means that only the upstream can say what they mean.
func ParseRequest(form url.Values, instant bool, now time.Time) (r timeseries.Request, err error) {
	for name, values := range form {
		switch name {
		case "query", "time", "start", "end", "step", "timeout", "accuracy":
		default:
			if values[0] != "" && (name != "limit" || values[0] != "0") {
				return r, fmt.Errorf("the parameter %q may change the answer", name)
			}
		}
	}
	r = timeseries.Request{Query: form.Get("query"), Instant: instant}
	if instant {
		if text := form.Get("time"); text != "" {
			now, err = ParseTime(text)
		}
		r.Grid, r.End = series.Instant(now.UnixMilli()), now.UnixMilli()
		return r, err
	}
	start, startErr := ParseTime(form.Get("start"))
	end, endErr := ParseTime(form.Get("end"))
	step, stepErr := ParseDuration(form.Get("step"))
	switch err = errors.Join(startErr, endErr, stepErr); {
	case err != nil:
		return r, err
	case end.Before(start):
		return r, errors.New("the end is before the start")
	case step%time.Millisecond != 0 || step == 0:
		return r, errors.New("the step is not a whole number of milliseconds")
	case end.Sub(start)/step > MaxSteps || end.Sub(start) == math.MaxInt64:
		return r, errors.New("the range has more than 11,000 steps")
	}
	r.Grid, r.End = series.NewGrid(start.UnixMilli(), end.UnixMilli(), step.Milliseconds()), end.UnixMilli()
	return r, nil
}

// AccuracyOf returns the accuracy that a request names in its parameters or else its headers, or nil.
func AccuracyOf(form url.Values, header http.Header) (*workload.Accuracy, error) {
	text := cmp.Or(form.Get("accuracy"), header.Get("X-Asap-Accuracy"))
	if text == "" {
		return nil, nil
	}
	accuracy, err := workload.ParseAccuracy(text)
	if err != nil {
		return nil, fmt.Errorf("accuracy: %w", err)
	}
	return &accuracy, nil
}

// keepBody returns a request's body, and leaves it to be read again: by the upstream, and by a
// replica if that is down.
func keepBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, errTooLarge
	}
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	if len(body) > MaxBody {
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
		return nil, errTooLarge
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err
}

// readForm returns a request's parameters, the body's first, and leaves the body to be read again.
func readForm(r *http.Request) (url.Values, error) {
	inURL, err := url.ParseQuery(r.URL.RawQuery)
	if r.Method != http.MethodPost && r.Method != http.MethodPut {
		return inURL, err
	}
	body, readErr := keepBody(r)
	if readErr != nil || err != nil || len(body) == 0 {
		return inURL, errors.Join(readErr, err)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" {
		if inflated, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			if size, _ := io.CopyN(io.Discard, inflated, MaxBody+1); size > MaxBody { // a damaged one is the upstream's to refuse
				return nil, errTooLarge
			}
		}
		return inURL, errors.New("its body is compressed")
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/x-www-form-urlencoded" {
		return inURL, errors.New("its body is not a form")
	}
	form, err := url.ParseQuery(string(body))
	for name, values := range inURL {
		form[name] = append(form[name], values...)
	}
	return form, err
}
