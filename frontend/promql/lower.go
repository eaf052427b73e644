package promql

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/asapd/asapd/ir"
)

// Options say what the upstream makes of a query's text. The zero value is a current Prometheus.
type Options struct {
	// SubqueryStep is the step of a subquery that names none; a minute if it is 0.
	SubqueryStep time.Duration
	// Variables turns a matcher whose value is $name into a parameter.
	Variables bool

	ClassicSyntax     bool // it lacks quoted names, numbers as durations, and their arithmetic
	NoRangeModifiers  bool // it lacks anchored and smoothed, or has them only as an experiment
	DotSkipsNewline   bool // "." in a regular expression does not match a newline
	RangesDoNotMerge  bool // a range function fails on series that differ only in name, even at different times
	RelabelDoesNotMix bool // label_replace fails on series that become equal, even at different times
	// MetricsQL says that the upstream is VictoriaMetrics. A plan then only names a query, and must not be run.
	MetricsQL bool `json:",omitempty"`
	// FloatsOnly leaves the functions of native histograms to the upstream, for a plan that is to give rows.
	FloatsOnly bool `json:"-"`
}

// FollowsHistograms reports whether the upstream evaluates native histograms as asapd does. No query without data
// shows that, so only an upstream that has all of the current syntax is taken to.
func (o Options) FollowsHistograms() bool {
	return !o.ClassicSyntax && !o.NoRangeModifiers && !o.MetricsQL && !o.FloatsOnly
}

// isOlderPrometheus reports whether the upstream may have faults that were mended before its syntax grew.
func (o Options) isOlderPrometheus() bool { return o.ClassicSyntax && !o.MetricsQL }

// Query is a lowered expression.
type Query struct {
	Root   ir.Node
	Scalar bool // the result is a scalar rather than a vector
	// Warnings are what a current Prometheus warns of whatever the data.
	Warnings Warnings
}

// Warnings are a query's warnings for each way of asking it.
type Warnings struct{ Instant, Range []string }

func texts(all annotations.Annotations, query string) []string {
	warnings, _ := all.AsStrings(query, 0, 0)
	slices.Sort(warnings)
	return warnings
}

var (
	stable       = parser.NewParser(parser.Options{})
	experimental = parser.NewParser(parser.Options{
		EnableExperimentalFunctions: true, EnableBinopFillModifiers: true, EnableUnquotedUTF8Names: true,
	})
)

// Lower returns the plan for an expression, or the parser's error.
func Lower(text string, opts Options) (Query, error) {
	if TooDeep(text) {
		return Query{}, ErrTooDeep
	}
	expr, err := stable.ParseExpr(text)
	reason := ""
	if err != nil {
		var again error
		if expr, again = experimental.ParseExpr(text); again != nil {
			return Query{}, err
		}
		reason = "it uses an experimental feature"
	}
	q := Query{Scalar: expr.Type() == parser.ValueTypeScalar}
	if reason = cmp.Or(reason, whyNotLowered(text, expr, opts)); reason != "" {
		q.Root = ir.Opaque{Text: text, Reason: reason}.Build()
		return q, nil
	}
	l := &lowering{Options: opts}
	if q.Scalar {
		q.Root = l.scalar(expr).relation()
	} else {
		q.Root = l.vector(expr).node
	}
	if l.whole != "" {
		q.Root = ir.Opaque{Text: text, Reason: l.whole}.Build()
	}
	if len(l.overRange) > 0 {
		q.Warnings = Warnings{Instant: texts(l.always, text), Range: texts(l.overRange, text)}
	}
	return q, nil
}

// LowerSelector returns the scan of a selector's text.
func LowerSelector(text string, opts Options) (*ir.Scan, error) {
	matchers, err := stable.ParseMetricSelector(text)
	if err != nil {
		return nil, err
	}
	l := &lowering{Options: opts}
	return l.scan(matchers), nil
}

func whyNotLowered(text string, expr parser.Expr, opts Options) string {
	if t := expr.Type(); t != parser.ValueTypeVector && t != parser.ValueTypeScalar {
		return fmt.Sprintf("its result is a %s", parser.DocumentedType(t))
	}
	if opts.ClassicSyntax && usesNewSyntax(text) {
		return "it uses syntax that the upstream may lack"
	}
	if opts.isOlderPrometheus() && pinsAChangingCall(expr) {
		return "in older versions of Prometheus, its window moves with the instant in spite of @"
	}
	if opts.MetricsQL {
		return whyNotMetricsQL(text, opts)
	}
	return ""
}

type lowering struct {
	Options
	whole      string // why only the whole query can be opaque, if so
	subqueries int    // around what is being lowered

	always, overRange annotations.Annotations
}

// vector is a lowered instant vector, with what is known of its series' labels.
type vector struct {
	node    ir.Node
	oneName bool // all have the metric name name, or none if that is empty
	name    string
	closed  bool // they have no labels but a name and those in only
	only    []string
}

// withNode returns a vector that has some of v's series.
func (v vector) withNode(n ir.Node) vector {
	v.node = n
	return v
}

func (l *lowering) vector(expr parser.Expr) vector {
	v, err := l.tryVector(expr)
	if err != nil {
		return vector{node: l.opaque(expr, err)}
	}
	return v
}

func (l *lowering) tryVector(expr parser.Expr) (vector, error) {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return l.vector(e.Expr), nil
	case *parser.VectorSelector:
		return l.selector(e, ir.Sample{Fn: ir.Latest})
	case *parser.UnaryExpr:
		v := l.vector(e.Expr)
		if e.Op != parser.SUB {
			return v, nil
		}
		if l.RangesDoNotMerge && !v.oneName {
			return vector{}, errNoMerge
		}
		return v.mapped(v.node, arithmetic("neg", ir.ValueColumn)), nil
	case *parser.AggregateExpr:
		return l.aggregate(e)
	case *parser.BinaryExpr:
		if trims[e.Op] != nil && e.RHS.Type() == parser.ValueTypeScalar && l.FollowsHistograms() {
			return l.trim(e), nil
		}
		if !isLowered(e.Op) {
			return vector{}, fmt.Errorf("the operator %s is left to the upstream", e.Op)
		}
		return l.binary(e), nil
	case *parser.Call:
		return l.call(e)
	}
	return vector{}, fmt.Errorf("%T is not lowered", expr)
}

var errNoMerge = errors.New("whether the upstream fails on series with equal labels depends on the whole range")

// opaque leaves an expression to the upstream. One that reads the request's range means
// something else when it is asked on its own grid, so it takes the whole query along.
func (l *lowering) opaque(expr parser.Expr, why error) ir.Node {
	if readsRequest(expr) || errors.Is(why, errNoMerge) {
		l.whole = why.Error()
	}
	return ir.Opaque{Text: expr.String(), Reason: why.Error()}.Build()
}

const sameLabelset = "vector cannot contain metrics with the same labelset"

// unique fails where two series of a vector have come to have the same labels.
func unique(n ir.Node) ir.Node {
	return ir.Unique{Input: n, Keys: []ir.Expr{ir.LabelsColumn, ir.TimeColumn}, Message: sameLabelset}.Build()
}

func project(input ir.Node, labels, t, value ir.Expr) ir.Node {
	return ir.Project{Input: input, Exprs: []ir.Expr{labels, t, value}}.Build()
}

var nameless = ir.DropLabels(ir.LabelsColumn, ir.MetricName)

// mapped gives v's series new values, computed over input, whose first columns are v's. That
// takes their names away.
func (v vector) mapped(input ir.Node, value ir.Expr) vector {
	return v.unnamed(project(input, nameless, ir.TimeColumn, value))
}

// unnamed returns the vector n, which is v's series without their names.
func (v vector) unnamed(n ir.Node) vector {
	if !v.oneName {
		n = unique(n)
	}
	v.node, v.oneName, v.name = n, true, ""
	return v
}

func number(f float64) ir.Expr { return ir.NewConst(ir.FloatValue(f)) }
func text(s string) ir.Expr    { return ir.NewConst(ir.TextValue(s)) }

func arithmetic(spelling string, args ...ir.Expr) ir.Expr {
	return ir.NewCall(ir.PromFunction(spelling), ir.Float64.Type(), args...)
}

func unparen(expr parser.Expr) parser.Expr {
	for {
		p, ok := expr.(*parser.ParenExpr)
		if !ok {
			return expr
		}
		expr = p.Expr
	}
}

func stringArg(expr parser.Expr) string {
	if s, ok := unparen(expr).(*parser.StringLiteral); ok {
		return s.Val
	}
	return ""
}
