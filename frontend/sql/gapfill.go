package sql

import (
	"cmp"
	"slices"
	"strings"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// gapfill is a call of TimescaleDB's time_bucket_gapfill. It is time_bucket, but after the aggregate each
// group also gets a row for every bucket of a range that it lacks, with NULL for every aggregate.
type gapfill struct {
	at            position
	bucket        ir.Expr
	width, time   ir.Expr
	zone          ir.Expr // nil for UTC
	start, finish ir.Expr // typing.Null if WHERE has to tell
}

var zonedGapfill = typing.Parameters{Names: []string{"bucket_width", "ts", "timezone", "start", "finish"}, Required: 2, Omitted: typing.Null}

func (b *binder) gapfillCall(call *pg.FuncCall, s *scope) ir.Expr {
	const name = "time_bucket_gapfill"
	at, k := position(call.Location), s.block
	parameters, zoned := typing.NamedParameters[name], b.namesZone(call.Args, s)
	if zoned {
		parameters = zonedGapfill
	}
	args := b.allArguments(name, parameters, call, s)
	f := &gapfill{at: at, width: args[0], time: args[1], start: args[len(args)-2], finish: args[len(args)-1]}
	if zoned {
		f.zone = at.expr(typing.Coerce(name, args[2], ir.Text.Type()))
	}
	if fixed := []ir.Expr{f.width, f.zone, f.start, f.finish}; len(ir.ColumnsOf(fixed...)) > 0 || ir.TraitsOf(fixed...).Has(ir.Volatile) {
		at.unsupported("a column, subquery or volatile function as the width, zone or range of " + name)
	}
	f.bucket = f.bucketOf(f.time)
	if k.gapfill != nil && k.gapfill.bucket.ID() != f.bucket.ID() {
		at.unsupported("more than one " + name + " in a SELECT")
	}
	k.gapfill = cmp.Or(k.gapfill, f)
	return f.bucket
}

// allArguments binds a call's arguments, and gives one for each parameter.
func (b *binder) allArguments(name string, parameters typing.Parameters, call *pg.FuncCall, s *scope) []ir.Expr {
	args := b.arguments(name, parameters, call.Args, s)
	if len(args) < parameters.Required || len(args) > len(parameters.Names) {
		position(call.Location).fail(sqlstate.UndefinedFunction, "%s takes (%s)", name, strings.Join(parameters.Names, ", "))
	}
	return append(args, slices.Repeat([]ir.Expr{parameters.Omitted}, len(parameters.Names)-len(args))...)
}

// namesZone reports whether there is a zone among the arguments of time_bucket_gapfill.
func (b *binder) namesZone(args []*pg.Node, s *scope) bool {
	if len(args) > 4 || slices.ContainsFunc(args, func(n *pg.Node) bool { return n.GetNamedArgExpr().GetName() == "timezone" }) {
		return true
	}
	if len(args) < 3 || args[2].GetNamedArgExpr() != nil {
		return false
	}
	third := b.expr(args[2], s)
	if v, constant := ir.ConstOf(third); constant && third.Type().Kind == ir.Unknown {
		_, err := pgtime.Zone(v.Text)
		return err == nil || len(args) == 3 && !v.Null && !strings.ContainsAny(v.Text, "0123456789")
	}
	return third.Type().Kind == ir.Text || third.Type().Kind == ir.Unknown && len(args) == 3
}

func (f *gapfill) bucketOf(e ir.Expr) ir.Expr {
	if f.zone == nil {
		return f.at.expr(typing.Call("time_bucket", f.width, e))
	}
	return f.at.expr(typing.Call("time_bucket", f.width, e, f.zone))
}

// bounds returns the first time of the range, and the first after it.
func (f *gapfill) bounds(where []ir.Expr) (start, finish ir.Expr) {
	var starts, finishes []ir.Expr
	for _, e := range where {
		switch fn, limit := f.comparison(e); fn {
		case ir.Ge:
			starts = append(starts, limit)
		case ir.Gt:
			starts = append(starts, f.successor(limit))
		case ir.Lt:
			finishes = append(finishes, limit)
		case ir.Le:
			finishes = append(finishes, f.successor(limit))
		}
	}
	return f.bound("start", f.start, "greatest", starts), f.bound("finish", f.finish, "least", finishes)
}

// comparison reads a condition that compares the time with a value that is the same for all rows.
func (f *gapfill) comparison(e ir.Expr) (fn *ir.Function, limit ir.Expr) {
	c, ok := e.(*ir.Call)
	if !ok || c.Fn.Flipped == nil || c.Traits().Has(ir.Volatile) {
		return nil, nil
	}
	for side, fn := range []*ir.Function{c.Fn, c.Fn.Flipped} {
		column, limit := c.Args[side], c.Args[1-side]
		if cast := ir.CallOf(column, ir.Cast); cast != nil && column.ID() != f.time.ID() && column.Type().Kind != ir.Date {
			column = cast.Args[0]
		}
		kind := limit.Type().Kind
		if column.ID() == f.time.ID() && len(limit.Columns()) == 0 && (kind.IsInteger() || kind.IsTimestamp() || kind == ir.Date) {
			return fn, limit
		}
	}
	return nil, nil
}

func (f *gapfill) successor(e ir.Expr) ir.Expr {
	if e.Type().Kind.IsTimestamp() {
		return f.at.expr(typing.Operator("+", e, ir.NewConst(ir.DurationValue(time.Microsecond))))
	}
	return f.at.expr(typing.Operator("+", e, typing.Int(1)))
}

func (f *gapfill) bound(name string, given ir.Expr, tightest string, inferred []ir.Expr) ir.Expr {
	if given.ID() != typing.Null.ID() {
		return f.at.exprs(typing.Common("time_bucket_gapfill", given, f.bucket))[0]
	}
	if len(inferred) == 0 {
		f.at.fail(sqlstate.InvalidParameterValue, "time_bucket_gapfill needs a %s: give it as an argument, or compare the time with it in WHERE", name)
	}
	return f.at.expr(typing.Call(tightest, inferred...))
}

// buckets returns each bucket of the range once.
func (b *binder) buckets(f *gapfill, where []ir.Expr) *logical.Plan {
	at, t := f.at, f.bucket.Type()
	start, finish := f.bounds(where)
	first := f.bucketOf(at.expr(typing.Cast(start, t)))
	last := at.expr(typing.Cast(finish, t))
	step, inUTC := f.width, func(e ir.Expr) ir.Expr { return e }
	if t.Kind == ir.TimestampTZ { // there and back, so that the session's zone has no say in the steps
		inUTC = func(e ir.Expr) ir.Expr { return at.expr(typing.Call("timezone", typing.Text("UTC"), e)) }
	}
	if !t.Kind.IsInteger() {
		step = at.expr(typing.Coerce("time_bucket_gapfill", step, ir.Interval.Type()))
	}
	if t.Kind == ir.Date {
		first, last = ir.NewCast(first, ir.Timestamp.Type()), ir.NewCast(last, ir.Timestamp.Type())
	}
	if f.zone != nil { // its buckets differ in length, and every change of the clocks is a multiple of this
		step = at.expr(typing.Call("least", step, ir.NewConst(ir.DurationValue(15*time.Minute))))
	}
	series := b.generateSeries([]ir.Expr{inUTC(first), inUTC(last), step}, at)
	plan := b.Select(series.plan, at.expr(typing.Cast(f.bucketOf(inUTC(series.columns[0].expr)), t)))
	return logical.Distinct(logical.Filter(plan, at.expr(typing.Operator("<", plan.Columns[0], finish))))
}

// fillGaps adds the rows of the empty buckets to an aggregate, and then the columns of locf and interpolate.
func (b *binder) fillGaps(plan *logical.Plan, g *grouped, k *block) *logical.Plan {
	f := k.gapfill
	if f == nil {
		if len(k.fills) > 0 {
			k.fills[0].at.unsupported("locf or interpolate without time_bucket_gapfill")
		}
		return plan
	}
	if g == nil || g.keys == nil || g.replacements[f.bucket.ID()] == nil {
		f.at.fail(sqlstate.GroupingError, "time_bucket_gapfill must be a key of a plain GROUP BY")
	}
	rows := filled{binder: b, bucket: g.replacements[f.bucket.ID()], present: b.Column(ir.Bool.Type())}
	others := slices.DeleteFunc(slices.Clone(g.keys), func(key *ir.Ref) bool { return key.ID() == rows.bucket.ID() })
	groups := logical.Unit()
	if len(others) > 0 {
		groups = b.Renamed(logical.Distinct(logical.Keep(plan, others)))
	}
	wanted := logical.Join{}.Of(groups, b.buckets(f, k.where))
	wantedKeys := map[ir.ID]ir.Expr{rows.bucket.ID(): wanted.Columns[len(others)]}
	for i, key := range others {
		wantedKeys[key.ID()] = wanted.Columns[i]
		rows.group = append(rows.group, key)
	}
	var same, gap []ir.Expr
	for _, c := range plan.Columns {
		value := wantedKeys[c.ID()]
		if value == nil {
			value = ir.NewConst(ir.NullValue(c.Type()))
		} else {
			same = append(same, ir.Predicate(ir.NotDistinct, value, c))
		}
		gap = append(gap, value)
	}
	missing := logical.Join{Kind: ir.AntiJoin, On: same}.Of(wanted, plan)
	all := logical.SetOp{Kind: ir.Union, All: true, Columns: append(slices.Clone(plan.Columns), rows.present)}
	rows.plan = all.Of(b.Select(plan, append(plan.Refs(), ir.True)...), b.Select(missing, append(gap, ir.False)...))
	for _, fill := range k.fills {
		rows.fill(fill, g)
	}
	var order []ir.SortKey
	for _, key := range append(rows.group, rows.bucket) {
		if typing.Sortable(key.Type()) == nil {
			order = append(order, ir.SortKey{Expr: key})
		}
	}
	return logical.Limit{Count: ir.NoLimit, Order: order}.Over(rows.plan)
}
