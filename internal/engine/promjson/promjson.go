// Package promjson writes query results as Prometheus's HTTP API does.
package promjson

import (
	"encoding/json"
	"slices"
	"strconv"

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

// AppendPoints appends all of a series' points, each with a comma.
func (s Stamps) AppendPoints(out []byte, one series.Series) []byte {
	for i, v := range one.Values {
		if !series.IsAbsent(v) {
			out = s.AppendPoint(out, one.From+i, v)
		}
	}
	return out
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
		out = stamps.AppendPoints(out, v.Series[0])
		return Close(out[:len(out)-1], warnings, infos)
	}
	out = appendInParallel(append(out, '['), v.Series, func(out []byte, s series.Series) []byte {
		if out = append(append(out, `{"metric":`...), s.Labels...); shape == Matrix {
			out = EndList(stamps.AppendPoints(append(out, `,"values":[`...), s))
		} else {
			out = stamps.AppendPoints(append(out, `,"value":`...), s)
			out = out[:len(out)-1]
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
