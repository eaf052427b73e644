package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// fill is a call of locf or interpolate, which give a value to the rows that time_bucket_gapfill adds.
type fill struct {
	at            position
	column        *ir.Ref
	value         ir.Expr
	interpolates  bool
	nullIsMissing bool
	before, after sample // for the gaps at either end of the range
}

// sample is a value, with its time if it is for interpolate.
type sample struct{ time, value ir.Expr }

func (b *binder) fillCall(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at, k := position(call.Location), s.block
	if clause := cmp.Or(k.clause, k.noWindows); clause != "" && clause != "a window function" {
		at.unsupported(name + " in " + clause)
	}
	f := fill{at: at, interpolates: name == "interpolate"}
	if f.interpolates {
		times := b.allArguments(name, typing.NamedParameters[name], withField(call, 0), s)
		values := b.allArguments(name, typing.NamedParameters[name], withField(call, 1), s)
		f.value = values[0]
		if kind := f.value.Type().Kind; !kind.IsInteger() && !kind.IsFloat() {
			f.value = at.expr(typing.Coerce(name, f.value, ir.Float64.Type()))
		}
		f.before = sample{times[1], values[1]}
		f.after = sample{times[2], values[2]}
	} else {
		args := b.allArguments(name, typing.NamedParameters[name], call, s)
		flag, constant := ir.ConstOf(asCondition("treat_null_as_missing", args[2], at))
		if !constant {
			at.unsupported("a treat_null_as_missing that is not a literal")
		}
		f.value = typing.Resolve(args[0])
		f.before.value = args[1]
		f.nullIsMissing = flag.Int != 0
	}
	k.refuseLateColumns([]ir.Expr{f.value, f.before.time, f.before.value, f.after.time, f.after.value}, name, at)
	f.column = b.Column(f.value.Type())
	k.fills = append(k.fills, f)
	return b.noteUse(f.column, use{name, at, k})
}

// withField returns a call of interpolate with one field in place of each (time, value), which a subquery may give.
func withField(call *pg.FuncCall, field int) *pg.FuncCall {
	call = proto.CloneOf(call)
	for i := range call.Args {
		place := &call.Args[i]
		if named := (*place).GetNamedArgExpr(); named != nil {
			place = &named.Arg
		}
		if targets := (*place).GetSubLink().GetSubselect().GetSelectStmt().GetTargetList(); len(targets) == 1 {
			place = &targets[0].GetResTarget().Val
		}
		if fields := (*place).GetRowExpr().GetArgs(); len(fields) == 2 {
			*place = fields[field]
		}
	}
	return call
}

func (k *block) holdsFill(e ir.Expr) bool {
	return slices.ContainsFunc(k.fills, func(f fill) bool { return e.Columns().Has(f.column.Index) })
}

// refuseLateColumns fails if the arguments of a function read what is computed only after the gaps are filled.
func (k *block) refuseLateColumns(args []ir.Expr, function string, at position) {
	k.refuseSets(args, function)
	if slices.ContainsFunc(args, func(e ir.Expr) bool { return e != nil && (k.holdsFill(e) || k.holdsWindow(e)) }) {
		at.unsupported("locf, interpolate or a window function inside " + function)
	}
}

// filled is an aggregate with a row for every bucket.
type filled struct {
	*binder
	plan    *logical.Plan
	group   []ir.Expr // the other keys
	bucket  ir.Expr
	present *ir.Ref // false in the rows that were added
}

// add gives the plan one more column.
func (r *filled) add(e ir.Expr, g *grouped) ir.Expr {
	e = g.over(e)
	var column *ir.Ref
	r.plan, column = r.Extend(r.attach(r.plan, []ir.Expr{e}, g), e)
	return column
}

func (r *filled) fill(f fill, g *grouped) {
	at, t := f.at, f.value.Type()
	value := r.add(f.value, g)
	var known ir.Expr = r.present
	if f.nullIsMissing {
		known = ir.AllOf(known, ir.Predicate(ir.IsNotNull, value))
	}
	outside := func(s sample) sample {
		s.value = r.add(at.expr(typing.Cast(s.value, t)), g)
		if s.time != nil {
			s.time = r.add(at.expr(typing.Cast(s.time, r.bucket.Type())), g)
		}
		return s
	}
	before := r.nearest(value, known, false, outside(f.before))
	result := before.value
	if f.interpolates {
		after := r.nearest(value, known, true, outside(f.after))
		result = ir.NewCall(ir.Case, t, known, value, between(before, after, r.bucket, at))
	}
	r.plan = logical.Project(r.plan, append(slices.Clone(r.plan.Columns), f.column), append(r.plan.Refs(), result))
}

// nearest returns, for each row, the last known row of its group up to it, or the first from it on.
func (r *filled) nearest(value, known ir.Expr, ahead bool, otherwise sample) sample {
	order := []ir.SortKey{{Expr: r.bucket, Descending: ahead}}
	window := func(partition []ir.Expr, m ir.Measure) ir.Expr {
		column := r.Column(m.Type)
		r.plan = logical.Window{Partition: partition, Order: order, Calls: []ir.WindowCall{{Measure: m}}, Results: []*ir.Ref{column}}.Over(r.plan)
		return column
	}
	// A known row and the gap that follows it have passed equally many known rows.
	passed := window(r.group, ir.Measure{Fn: ir.Count, Type: ir.Int64.Type(), Filter: known})
	carried := func(e, otherwise ir.Expr) ir.Expr {
		first := window(append(slices.Clip(r.group), passed), ir.Measure{Fn: ir.FirstValue, Type: e.Type(), Args: []ir.Expr{e}})
		return ir.NewCall(ir.Case, e.Type(), ir.Predicate(ir.Gt, passed, typing.Int(0)), first, otherwise)
	}
	found := sample{value: carried(value, otherwise.value)}
	if otherwise.time != nil {
		found.time = carried(r.bucket, otherwise.time)
	}
	return found
}

// between returns the value at a time on the line through two samples. An integer is computed exactly, and rounded.
func between(a, b sample, when ir.Expr, at position) ir.Expr {
	op := func(name string, l, r ir.Expr) ir.Expr { return at.expr(typing.Operator(name, l, r)) }
	span := func(from, to ir.Expr) ir.Expr {
		e := op("-", to, from)
		if e.Type().Kind == ir.Interval {
			e = at.expr(typing.Call("extract", typing.Text("epoch"), e))
		}
		return at.expr(typing.Cast(e, ir.Numeric.Type()))
	}
	weighted := op("+", op("*", a.value, span(when, b.time)), op("*", b.value, span(a.time, when)))
	whole := at.expr(typing.Call("nullif", span(a.time, b.time), typing.Int(0)))
	return at.expr(typing.Cast(op("/", weighted, whole), a.value.Type()))
}
