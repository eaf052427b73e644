package substrait

import (
	"math/bits"
	"slices"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

const maxSetKeys = 62

func (r *reader) aggregate(n *pb.AggregateRel) *logical.Plan {
	in := r.rel(n.GetInput())
	row := r.over(in.Refs())
	keys, sets := row.groupings(n)
	a := logical.Aggregate{Keys: keys}
	var fields []ir.Expr
	for _, key := range keys {
		c := r.Column(key.Type())
		a.Columns, fields = append(a.Columns, c), append(fields, c)
	}
	for _, measure := range n.GetMeasures() {
		call := measure.GetMeasure()
		f := r.function(call.GetFunctionReference())
		args := row.arguments(call, f.name)
		order := row.order(call.GetSorts())
		var filter ir.Expr
		if measure.Filter != nil {
			filter = row.condition(measure.Filter)
		}
		value := measureReader{f, call, func(m ir.Measure) ir.Expr {
			m = inGroup(m, order)
			if filter != nil {
				m.Filter = ir.AllOf(filter, m.Filter)
			}
			c := r.Column(m.Type)
			a.Measures = append(a.Measures, m)
			a.Columns = append(a.Columns, c)
			return c
		}}.read(args)
		fields = append(fields, r.asDeclared(value, call.GetOutputType()))
	}
	if in = row.attach(in); len(sets) < 2 {
		return r.Select(a.Over(in), fields...)
	}
	p, number := r.numberSets(a, in, sets)
	if r.dataFusion && n.GetCommon().GetEmit() == nil {
		return r.Select(p, slices.Insert(fields, len(keys), number)...)
	}
	return r.Select(p, append(fields, number)...)
}

// leftOut returns the IR's mark of a grouping set: a bit for each key that it lacks.
func leftOut(set []int, keys int) int64 {
	mark := int64(1)<<keys - 1
	for _, key := range set {
		mark &^= 1 << key
	}
	return mark
}

// numberSets aggregates by each set, and returns the column that tells a row's set by its position.
// DataFusion has the bits of the missing keys there instead, the first key highest.
func (r *reader) numberSets(a logical.Aggregate, in *logical.Plan, sets [][]int) (*logical.Plan, ir.Expr) {
	if len(a.Keys) > maxSetKeys {
		unsupported("grouping sets of more than %d keys", maxSetKeys)
	}
	var rows [][]ir.Value
	seen, numberType := map[int64]bool{}, ir.Int32.Type()
	for i, set := range sets {
		mark, number := leftOut(set, len(a.Keys)), int64(i)
		if r.dataFusion {
			number, numberType = int64(bits.Reverse64(uint64(mark))>>(64-len(a.Keys))), ir.Int64.Type()
		}
		if rows = append(rows, []ir.Value{ir.IntValue(mark), ir.IntValue(number)}); !seen[mark] {
			seen[mark], a.Sets = true, append(a.Sets, set)
		}
	}
	mark, numbers := r.Column(ir.Int64.Type()), r.Values([]ir.Type{ir.Int64.Type(), numberType}, rows)
	a.Columns = append(a.Columns, mark)
	return logical.Join{On: []ir.Expr{ir.Predicate(ir.Eq, mark, numbers.Columns[0])}}.Of(a.Over(in), numbers), numbers.Columns[1]
}

//nolint:staticcheck // producers still write the deprecated form
func (w *row) groupings(n *pb.AggregateRel) (keys []ir.Expr, sets [][]int) {
	inline := slices.ContainsFunc(n.GetGroupings(), func(g *pb.AggregateRel_Grouping) bool { return len(g.GroupingExpressions) > 0 })
	if !inline {
		keys = w.typed(n.GetGroupingExpressions())
	}
	for _, g := range n.GetGroupings() {
		var set []int
		for _, e := range w.typed(g.GroupingExpressions) {
			i := slices.IndexFunc(keys, func(key ir.Expr) bool { return key.ID() == e.ID() })
			if i < 0 || len(n.Groupings) == 1 {
				i, keys = len(keys), append(keys, e)
			}
			set = append(set, i)
		}
		for _, i := range g.ExpressionReferences {
			if !inline {
				at(keys, i, "grouping expression")
				set = append(set, int(i))
			}
		}
		slices.Sort(set)
		sets = append(sets, slices.Compact(set))
	}
	if len(sets) < 2 && len(slices.Concat(sets...)) != len(keys) {
		malformed("a grouping expression is in no grouping")
	}
	return keys, sets
}

// inGroup makes a measure an aggregate over rows in an order.
func inGroup(m ir.Measure, order []ir.SortKey) ir.Measure {
	switch m.Fn {
	case ir.LastValue:
		for i, key := range order {
			order[i].Descending, order[i].NullsFirst = !key.Descending, !key.NullsFirst
		}
		fallthrough
	case ir.FirstValue:
		m.Fn = ir.First
	}
	if m.Fn.WindowOnly {
		malformed("the window function %s is used as an aggregate", m.Fn.Name)
	}
	byValue := m.Fn == ir.PercentileCont || m.Fn == ir.PercentileDisc || m.Fn == ir.Mode
	if m.Fn.Positional || byValue && len(m.Order) == 0 {
		m.Order = append(m.Order, order...)
	}
	return m
}

var (
	frameUnits = []string{ir.Range: "RANGE", ir.Rows: "ROWS", ir.Groups: "GROUPS"}
	exclusions = []string{ir.ExcludeNothing: "NOTHING", ir.ExcludeCurrentRow: "CURRENT_ROW", ir.ExcludeGroup: "GROUP", ir.ExcludeTies: "TIES"}
)

func (w *row) window(c *pb.Expression_WindowFunction) ir.Expr {
	win := logical.Window{Partition: w.typed(c.GetPartitions()), Order: w.order(c.GetSorts())}
	f := ir.Frame{Start: readBound(c.GetLowerBound(), ir.DefaultBound), End: readBound(c.GetUpperBound(), ir.UnboundedFollowing)}
	if c.GetBoundsType() == pb.Expression_WindowFunction_BOUNDS_TYPE_ROWS {
		f.Unit = ir.Rows
	}
	fn := w.function(c.GetFunctionReference())
	name, framed := strings.CutPrefix(fn.name, framedPrefix)
	fn.name = name
	args := w.arguments(c, name)
	if framed {
		unit, exclude := slices.Index(frameUnits, option(c, name, "unit")), slices.Index(exclusions, option(c, name, "exclude"))
		if len(args) < 2 || unit < 0 || exclude < 0 {
			malformed("a framed window function lacks its offsets, unit or exclusion")
		}
		f.Unit, f.Exclude = ir.FrameUnit(unit), ir.Exclusion(exclude)
		f.Start.Offset, _ = ir.ConstOf(args[len(args)-2])
		f.End.Offset, _ = ir.ConstOf(args[len(args)-1])
		args = args[:len(args)-2]
	}
	for _, bound := range []*ir.Bound{&f.Start, &f.End} {
		bound.Offset = frameOffset(*bound, f.Unit, win.Order)
	}
	value := measureReader{fn, c, func(m ir.Measure) ir.Expr {
		if m.Distinct {
			unsupported("DISTINCT in a window function")
		}
		result := w.Column(m.Type)
		one := win
		one.Calls = []ir.WindowCall{{Measure: m, Frame: f}}
		one.Results = []*ir.Ref{result}
		w.await(result, one.Over)
		return result
	}}.read(args)
	return w.asDeclared(value, c.GetOutputType())
}

func readBound(b *pb.Expression_WindowFunction_Bound, unbounded ir.BoundKind) ir.Bound {
	switch {
	case b.GetPreceding() != nil:
		return ir.Bound{Kind: ir.Preceding, Offset: ir.IntValue(b.GetPreceding().Offset)}
	case b.GetFollowing() != nil:
		return ir.Bound{Kind: ir.Following, Offset: ir.IntValue(b.GetFollowing().Offset)}
	case b.GetCurrentRow() != nil:
		return ir.Bound{Kind: ir.CurrentRow}
	}
	return ir.Bound{Kind: unbounded}
}

// frameOffset returns a bound's offset in the type that the IR wants.
func frameOffset(b ir.Bound, unit ir.FrameUnit, order []ir.SortKey) ir.Value {
	if b.Kind != ir.Preceding && b.Kind != ir.Following {
		return ir.Value{}
	}
	t := ir.Int64.Type()
	if unit == ir.Range {
		if len(order) != 1 {
			malformed("a range with an offset has %d sort keys", len(order))
		}
		if t = order[0].Expr.Type(); t.Kind.IsTimestamp() {
			t = ir.Interval.Type()
		}
	}
	v, constant := ir.ConstOf(must(typing.Cast(ir.NewConst(b.Offset), t)))
	if !constant || v.Null || !t.Kind.IsNumeric() && t.Kind != ir.Interval || v.Compare(ir.Value{Type: t}) < 0 {
		unsupported("the frame offset %s over type %s", b.Offset, t)
	}
	return v
}
