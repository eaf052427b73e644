// Package promjson writes query results as Prometheus's HTTP API does.
package promjson

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/series"
)

// AppendTime appends a time in milliseconds as seconds.
func AppendTime(out []byte, t int64) []byte {
	if t < 0 {
		out, t = append(out, '-'), -t
	}
	out = strconv.AppendInt(out, t/1000, 10)
	if ms := t % 1000; ms != 0 {
		out = append(out, '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10))
	}
	return out
}

// Stamps are the beginnings of the points of a grid's instants, written once for all series.
type Stamps []stamp

// stamp has room for any time, so that it is copied without a call.
type stamp struct {
	text [24]byte
	len  uint8
}

// NewStamps returns the stamps of a grid.
func NewStamps(g series.Grid) Stamps {
	all := make(Stamps, g.Len)
	for i := range all {
		s := &all[i]
		s.len = uint8(len(append(AppendTime(append(s.text[:0], '['), g.At(i)), ',', '"')))
	}
	return all
}

// AppendPoint appends the point at a position of the grid, and a comma.
func (s Stamps) AppendPoint(out []byte, i int, v float64) []byte {
	at, begin := len(out), &s[i]
	out = slices.Grow(out, len(begin.text))
	*(*[len(begin.text)]byte)(out[at : at+len(begin.text)]) = begin.text
	return append(AppendValue(out[:at+int(begin.len)], v), '"', ']', ',')
}

// Kind is a kind of point. A series has a list for each.
type Kind uint8

// The kinds, in the order of their lists.
const (
	Floats Kind = iota
	Histograms
)

// KindsOf returns the kinds that a series may have.
func KindsOf(one *series.Series) []Kind {
	if one.Histograms == nil {
		return kinds[:1]
	}
	return kinds
}

var kinds = []Kind{Floats, Histograms}

// OpenList appends the start of a series' list of points.
func (k Kind) OpenList(out []byte) []byte {
	if k == Histograms {
		return append(out, `,"histograms":[`...)
	}
	return append(out, `,"values":[`...)
}

// AppendOfKind appends the point at a position of a series' values, and a comma, if there is one of a kind.
func (s Stamps) AppendOfKind(out []byte, kind Kind, one *series.Series, i int) []byte {
	h := one.Histogram(i)
	switch {
	case h != nil && kind == Histograms:
		return s.appendHistogram(out, one.From+i, h)
	case h == nil && kind == Floats && !series.IsAbsent(one.Values[i]):
		return s.AppendPoint(out, one.From+i, one.Values[i])
	}
	return out
}

func (s Stamps) appendHistogram(out []byte, i int, h *native.Histogram) []byte {
	out = append(out, s[i].text[:s[i].len-1]...) // without the quote that a float starts with
	out = AppendValue(append(out, `{"count":"`...), h.Count)
	out = AppendValue(append(out, `","sum":"`...), h.Sum)
	out = append(out, '"')
	before, after := `,"buckets":[`, ""
	for b := range native.Buckets(h) {
		out = append(append(out, before...), '[', byte('0'+b.Ends))
		for _, number := range [...]float64{b.Lower, b.Upper, b.Count} {
			out = append(AppendValue(append(out, ',', '"'), number), '"')
		}
		out = append(out, ']')
		before, after = ",", "]"
	}
	return append(append(out, after...), "}],"...)
}

// appendPoints appends all of a series' points of a kind, each with a comma.
func (s Stamps) appendPoints(out []byte, kind Kind, one *series.Series) []byte {
	for i, v := range one.Values {
		if one.Histograms != nil {
			out = s.AppendOfKind(out, kind, one, i)
		} else if !series.IsAbsent(v) {
			out = s.AppendPoint(out, one.From+i, v)
		}
	}
	return out
}

// appendLists appends the lists of a series in a matrix. An empty one is left out.
func (s Stamps) appendLists(out []byte, one *series.Series) []byte {
	for _, kind := range KindsOf(one) {
		without := len(out)
		out = s.appendPoints(kind.OpenList(out), kind, one)
		if out[len(out)-1] == '[' && one.Histograms != nil {
			out = out[:without]
		} else {
			out = EndList(out)
		}
	}
	return out
}

// appendOnlyPoint appends the point of a series in a vector.
func (s Stamps) appendOnlyPoint(out []byte, one *series.Series) []byte {
	if one.Histogram(0) != nil {
		out = s.appendPoints(append(out, `,"histogram":`...), Histograms, one)
	} else {
		out = s.appendPoints(append(out, `,"value":`...), Floats, one)
	}
	return out[:len(out)-1]
}

// Shape is the type of a result.
type Shape string

// The shapes.
const (
	Matrix Shape = "matrix"
	Vector Shape = "vector"
	Scalar Shape = "scalar"
)

// Open appends an answer up to its first series.
func Open(out []byte, shape Shape) []byte {
	return append(append(append(out, `{"status":"success","data":{"resultType":"`...), shape...), `","result":`...)
}

// EndList closes a list whose items each end in a comma.
func EndList(out []byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, ']')
}

// Close appends an answer from its last series on.
func Close(out []byte, warnings, infos []string) []byte {
	out = append(out, '}')
	for i, notes := range [][]string{warnings, infos} {
		if len(notes) > 0 {
			list, _ := json.Marshal(notes) // strings always encode
			out = append(append(out, []string{`,"warnings":`, `,"infos":`}[i]...), list...)
		}
	}
	return append(out, '}')
}

// Append appends a whole answer.
func Append(out []byte, shape Shape, v series.Vector, warnings, infos []string) []byte {
	stamps := NewStamps(v.Grid)
	if out = Open(out, shape); shape == Scalar {
		out = stamps.appendPoints(out, Floats, &v.Series[0])
		return Close(out[:len(out)-1], warnings, infos)
	}
	out = appendInParallel(append(out, '['), v.Series, func(out []byte, s series.Series) []byte {
		if out = append(append(out, `{"metric":`...), s.Labels...); shape == Matrix {
			out = stamps.appendLists(out, &s)
		} else {
			out = stamps.appendOnlyPoint(out, &s)
		}
		return append(out, '}', ',')
	})
	return Close(EndList(out), warnings, infos)
}

// ShapeOf returns the shape of a query's result.
func ShapeOf(instant, scalar bool) Shape {
	switch {
	case !instant:
		return Matrix
	case scalar:
		return Scalar
	}
	return Vector
}
