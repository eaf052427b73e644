package workload

import (
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// AccuracyKind is the sort of error that a query tolerates.
type AccuracyKind int

// The kinds of accuracy, strictest first.
const (
	Exact      AccuracyKind = iota
	Relative                // each value within Epsilon of itself
	Rank                    // a quantile within Epsilon of its rank
	BestEffort              // also answers without a guarantee
)

// Accuracy is how exactly a query must be answered. Its zero value is exact.
type Accuracy struct {
	Kind    AccuracyKind
	Epsilon float64 // a fraction, for Relative and Rank
}

// String spells a as ParseAccuracy reads it.
func (a Accuracy) String() string {
	percent := strconv.FormatFloat(a.Epsilon*100, 'g', 12, 64) + "%"
	switch a.Kind {
	case Relative:
		return percent
	case Rank:
		return "rank " + percent
	case BestEffort:
		return "best-effort"
	default:
		return "exact"
	}
}

// ParseAccuracy reads exact, N%, rank N% or best-effort.
func ParseAccuracy(s string) (Accuracy, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	switch text {
	case "exact":
		return Accuracy{}, nil
	case "best-effort":
		return Accuracy{Kind: BestEffort}, nil
	}
	kind := Relative
	if rest, ok := strings.CutPrefix(text, "rank"); ok {
		kind, text = Rank, rest
	}
	number, isPercent := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case !isPercent || err != nil:
		return Accuracy{}, fmt.Errorf("%q is not an accuracy: write exact, 1%%, rank 1%% or best-effort", s)
	case percent == 0:
		return Accuracy{}, nil
	case percent > 0 && percent < 100:
		return Accuracy{Kind: kind, Epsilon: percent / 100}, nil
	}
	return Accuracy{}, fmt.Errorf("accuracy %q must be at least 0%% and below 100%%", s)
}

// ParseConfidence reads a probability, as 0.99 or 99%.
func ParseConfidence(s string) (float64, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(s), "%")
	p, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		p /= 100
	}
	if err == nil && p > 0 && p < 1 {
		return p, nil
	}
	return 0, fmt.Errorf("%q is not a confidence: write a number above 0 and below 1, like 0.99", s)
}

var (
	sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)$`)
	sizeUnits  = map[string]float64{
		"": 1, "b": 1,
		"k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9, "t": 1e12, "tb": 1e12,
		"ki": 1 << 10, "kib": 1 << 10, "mi": 1 << 20, "mib": 1 << 20,
		"gi": 1 << 30, "gib": 1 << 30, "ti": 1 << 40, "tib": 1 << 40,
	}
)

// ParseSize reads a number of bytes, such as 1GiB (powers of 1024) or 500MB (powers of 1000).
func ParseSize(s string) (int64, error) {
	m := sizeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if m == nil || sizeUnits[m[2]] == 0 {
		return 0, fmt.Errorf("%q is not a size: write it like 512MiB or 1GiB", s)
	}
	n, err := strconv.ParseFloat(m[1], 64)
	if n *= sizeUnits[m[2]]; err != nil || n >= math.MaxInt64 {
		return 0, fmt.Errorf("size %q is too large", s)
	}
	return int64(n), nil
}

// ParseDuration reads a duration as Prometheus writes it (30s, 1h30m, 7d), or as Go does (1.5h).
func ParseDuration(s string) (time.Duration, error) {
	text := strings.TrimSpace(s)
	if d, err := model.ParseDuration(text); err == nil {
		return time.Duration(d), nil
	}
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is not a duration: write it like 30s, 5m, 1h30m or 7d", s)
	case d < 0:
		return 0, fmt.Errorf("duration %q is negative", s)
	case d%time.Millisecond != 0:
		return 0, fmt.Errorf("duration %q is finer than a millisecond", s)
	}
	return d, nil
}

// ParsePositiveDuration is [ParseDuration] for one that cannot be 0.
func ParsePositiveDuration(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err == nil && d == 0 {
		return 0, fmt.Errorf("duration %q must be above zero", s)
	}
	return d, err
}

// parseUpstream does not repeat its input in the error, since a URL may hold a password.
func parseUpstream(s string) (string, error) {
	u, err := url.Parse(s)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("not a URL: write it like %s", "http://127.0.0.1:9090")
	}
	return s, nil
}

// ParseEncoding checks the name of an encoding, such as windows-1252 or shift_jis. That of UTF-8 is empty.
func ParseEncoding(text string) (string, error) {
	encoding, err := htmlindex.Get(text)
	if err != nil {
		return "", fmt.Errorf("%q is not the name of an encoding: write one like windows-1252, utf-16le or shift_jis", text)
	}
	if encoding == unicode.UTF8 {
		return "", nil
	}
	return text, nil
}
