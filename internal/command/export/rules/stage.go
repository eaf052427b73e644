package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/coverage"
)

// staging computes the long windows of one definition from rules over short ones, which tile them.
type staging struct {
	*book
	estimates bool // are allowed

	stages    []*rule
	estimated bool
	differs   []string
}

// merges gives the function that merges the results of another over adjoining windows.
var merges = map[string]string{
	"sum_over_time": "sum_over_time", "count_over_time": "sum_over_time", "min_over_time": "min_over_time", "max_over_time": "max_over_time",
	"present_over_time": "present_over_time", "increase": "sum_over_time",
}

func (s *staging) replace(e parser.Expr, _ bool) parser.Expr {
	c, ok := e.(*parser.Call)
	if !ok || len(c.Args) != 1 {
		return mapOperands(e, false, s.replace)
	}
	window, ok := c.Args[0].(*parser.MatrixSelector)
	if !ok || window.Range <= coverage.LongWindow || window.Range%s.longest != 0 {
		return mapOperands(e, false, s.replace)
	}
	raw, ok := window.VectorSelector.(*parser.VectorSelector)
	if !ok || metricOf(raw) == "" || raw.Anchored {
		return e
	}
	switch function := c.Func.Name; function {
	case "avg_over_time":
		s.note(reordered)
		return divide(s.staged("sum_over_time", raw, window.Range), s.staged("count_over_time", raw, window.Range))
	case "rate", "increase":
		if !s.estimates { // each stage would extrapolate to its own edges
			return e
		}
		s.estimated = true
		s.note("it is an estimate without a bound: " + function + " is summed from stages that each extrapolate to their own edges")
		if function == "rate" {
			return divide(s.staged("increase", raw, window.Range), &parser.NumberLiteral{Val: window.Range.Seconds()})
		}
	case "sum_over_time":
		s.note(reordered)
	}
	if merges[c.Func.Name] == "" {
		return e
	}
	return s.staged(c.Func.Name, raw, window.Range)
}

func (s *staging) note(difference string) { s.differs = appendNew(s.differs, difference) }

// staged records a function over one stage, and returns its merge over a window.
func (s *staging) staged(function string, raw *parser.VectorSelector, window time.Duration) parser.Expr {
	var edge time.Duration
	if s.ClosedWindows { // or a sample on the edge between two stages would be in both
		edge = time.Millisecond
		s.note("it leaves out a sample that lies exactly on the start of its window")
	}
	s.note(fmt.Sprintf("it lacks samples until the rules have run for %s, and for as long after a missed evaluation", model.Duration(window)))
	whole := call(function, &parser.MatrixSelector{VectorSelector: raw, Range: s.longest})
	tile := call(function, &parser.MatrixSelector{VectorSelector: raw, Range: s.longest - edge})
	stage := s.add(nameAt(perSeries, whole), identity{expr: tile.String(), stage: true}, s.longest)
	s.stages = append(s.stages, stage)
	return call(merges[function], &parser.MatrixSelector{VectorSelector: selector(stage.name), Range: window - edge})
}
