package promql

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
)

// maxDepth bounds the open parentheses and the chained operators at any point of a query. The time
// that Prometheus's parser takes grows with the square of that.
const maxDepth = 1000

// ErrTooDeep is the error for a query that is [TooDeep].
var ErrTooDeep = errors.New("the query is nested more than 1,000 deep, which is asapd's limit")

// TooDeep reports, without parsing it, whether a query is nested too deeply to be looked at.
func TooDeep(query string) bool {
	if len(query) <= maxDepth {
		return false
	}
	lexer, depth, outer := parser.Lex(query), 0, []int(nil)
	var item parser.Item
	inBraces := false
	for lexer.NextItem(&item); item.Typ != parser.EOF && item.Typ != parser.ERROR && depth <= maxDepth; lexer.NextItem(&item) {
		switch {
		case item.Typ == parser.LEFT_BRACE || item.Typ == parser.RIGHT_BRACE:
			inBraces = item.Typ == parser.LEFT_BRACE
		case item.Typ == parser.LEFT_PAREN:
			outer, depth = append(outer, depth), depth+1
		case item.Typ == parser.RIGHT_PAREN && len(outer) > 0:
			depth, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case item.Typ.IsOperator() && !inBraces:
			depth++
		}
	}
	return depth > maxDepth
}

// usesNewSyntax reports whether a query that the current parser accepts may be an error to an old one.
func usesNewSyntax(query string) bool {
	lexer := parser.Lex(query)
	var previous, item parser.Item
	inBraces, inBrackets, inOffset, inNames := false, false, false, false
	for lexer.NextItem(&item); item.Typ != parser.EOF && item.Typ != parser.ERROR; lexer.NextItem(&item) {
		wantsDuration := inBrackets || inOffset
		switch item.Typ {
		case parser.COMMENT:
			continue
		case parser.LEFT_BRACE, parser.RIGHT_BRACE:
			inBraces = item.Typ == parser.LEFT_BRACE
		case parser.LEFT_BRACKET, parser.RIGHT_BRACKET:
			inBrackets = item.Typ == parser.LEFT_BRACKET
		case parser.DURATION:
			if !wantsDuration {
				return true
			}
		case parser.STRING:
			if inNames || inBraces && (previous.Typ == parser.LEFT_BRACE || previous.Typ == parser.COMMA) {
				return true
			}
		default:
			separator := item.Typ == parser.COLON || item.Typ == parser.SUB && previous.Typ == parser.OFFSET
			if wantsDuration && !separator || item.Typ == parser.NUMBER && strings.Contains(item.Val, "_") || item.Val == "first_over_time" {
				return true
			}
		}
		inOffset = item.Typ == parser.OFFSET || inOffset && item.Typ == parser.SUB
		inNames = inNames && item.Typ != parser.RIGHT_PAREN || item.Typ == parser.LEFT_PAREN && takesNames(previous.Typ)
		previous = item
	}
	return false
}

func takesNames(t parser.ItemType) bool {
	return t == parser.BY || t == parser.WITHOUT || t == parser.ON || t == parser.IGNORING || t == parser.GROUP_LEFT || t == parser.GROUP_RIGHT
}

// modifiers are the parts that a selector and a subquery both have.
type modifiers struct {
	timestamp  **int64
	startOrEnd *parser.ItemType
	durations  []*parser.DurationExpr
}

func eachModifier(expr parser.Expr, visit func(modifiers)) {
	parser.Inspect(expr, func(n parser.Node, _ []parser.Node) error {
		switch n := n.(type) {
		case *parser.VectorSelector:
			visit(modifiers{&n.Timestamp, &n.StartOrEnd, []*parser.DurationExpr{n.OriginalOffsetExpr}})
		case *parser.MatrixSelector:
			visit(modifiers{new(*int64), new(parser.ItemType), []*parser.DurationExpr{n.RangeExpr}})
		case *parser.SubqueryExpr:
			visit(modifiers{&n.Timestamp, &n.StartOrEnd, []*parser.DurationExpr{n.OriginalOffsetExpr, n.RangeExpr, n.StepExpr}})
		}
		return nil
	})
}

// readsRequest reports whether an expression may depend on the request's start, end or step.
func readsRequest(expr parser.Expr) (reads bool) {
	eachModifier(expr, func(m modifiers) {
		reads = reads || *m.startOrEnd != 0
		for _, d := range m.durations {
			_, err := duration(0, d)
			reads = reads || err != nil
		}
	})
	return reads
}

func isPinned(expr parser.Expr) (pinned bool) {
	eachModifier(expr, func(m modifiers) { pinned = pinned || *m.startOrEnd != 0 || *m.timestamp != nil })
	return pinned
}

// pinsAChangingCall reports whether a function of a window with @ may have another value at each instant.
func pinsAChangingCall(expr parser.Expr) (found bool) {
	parser.Inspect(expr, func(n parser.Node, _ []parser.Node) error {
		if call, ok := n.(*parser.Call); ok {
			pinned, changes := false, call.Func.Name == "predict_linear"
			for _, arg := range call.Args {
				if _, literal := unparen(arg).(*parser.NumberLiteral); arg.Type() == parser.ValueTypeMatrix {
					pinned = isPinned(arg)
				} else if !literal {
					changes = true
				}
			}
			found = found || pinned && changes
		}
		return nil
	})
	return found
}

// IsScalar reports whether a query is valid and gives a scalar.
func IsScalar(query string) bool {
	expr, err := experimental.ParseExpr(query)
	return err == nil && expr.Type() == parser.ValueTypeScalar
}

// Pin returns a query with @ start() and @ end() replaced by the given times, so that a piece of
// its range can be asked for alone.
func Pin(query string, start, end time.Time) (string, error) {
	expr, err := stable.ParseExpr(query)
	if err != nil || !readsRequest(expr) {
		return query, err
	}
	times := map[parser.ItemType]*int64{parser.START: new(start.UnixMilli()), parser.END: new(end.UnixMilli())}
	eachModifier(expr, func(m modifiers) {
		if at := times[*m.startOrEnd]; at != nil {
			*m.timestamp, *m.startOrEnd = at, 0
		}
	})
	return expr.String(), nil
}

var errDuration = errors.New("a duration depends on the request, or is out of range")

// duration returns a literal, or the value of the arithmetic that stands in its place.
func duration(literal time.Duration, expr *parser.DurationExpr) (time.Duration, error) {
	if expr == nil {
		return literal, nil
	}
	s := seconds(expr)
	if math.IsNaN(s) || math.Abs(s) > math.MaxInt64/1e9 {
		return 0, errDuration
	}
	return time.Duration(s*1000) * time.Millisecond, nil
}

// seconds evaluates a duration's arithmetic, and gives NaN for anything else.
func seconds(expr parser.Expr) float64 {
	switch e := expr.(type) {
	case nil:
		return 0
	case *parser.NumberLiteral:
		return e.Val
	case *parser.DurationExpr:
		if result, ok := fold(e.Op, seconds(e.LHS), seconds(e.RHS)); ok && !math.IsInf(result, 0) {
			return result
		}
	}
	return math.NaN()
}

func fold(op parser.ItemType, a, b float64) (float64, bool) {
	switch op {
	case parser.ADD:
		return a + b, true
	case parser.SUB:
		return a - b, true
	case parser.MUL:
		return a * b, true
	case parser.DIV:
		return a / b, true
	case parser.MOD:
		return math.Mod(a, b), true
	case parser.POW:
		return math.Pow(a, b), true
	}
	return 0, false
}
