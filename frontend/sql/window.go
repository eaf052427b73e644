package sql

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// The bits of a WindowDef's FrameOptions. Each of a start's is followed by the same for the end.
const (
	frameGiven = 1 << iota
	_
	frameRows
	frameGroups
	_
	_
	_
	frameUnboundedFollowing
	_
	frameCurrentRow
	_
	framePreceding
	_
	frameFollowing
	_
	frameExcludeCurrentRow
	frameExcludeGroup
	frameExcludeTies
)

func (k *block) defineWindows(clause []*pg.Node) {
	k.namedWindows = map[string]*pg.WindowDef{}
	for _, n := range clause {
		def := n.GetWindowDef()
		if k.namedWindows[def.Name] != nil {
			position(def.Location).fail(sqlstate.WindowingError, "window %q is already defined", def.Name)
		}
		k.namedWindows[def.Name] = k.inherit(def)
	}
}

func (k *block) windowNamed(name string, at position) *pg.WindowDef {
	if k.namedWindows[name] == nil {
		at.fail(sqlstate.UndefinedObject, "window %q does not exist", name)
	}
	return k.namedWindows[name]
}

// inherit completes a definition from the window that it names, if any.
func (k *block) inherit(def *pg.WindowDef) *pg.WindowDef {
	if def.Refname == "" {
		return def
	}
	at := position(def.Location)
	base, order := k.windowNamed(def.Refname, at), def.OrderClause
	switch {
	case len(def.PartitionClause) > 0:
		at.fail(sqlstate.WindowingError, "cannot override PARTITION BY clause of window %q", def.Refname)
	case len(order) > 0 && len(base.OrderClause) > 0:
		at.fail(sqlstate.WindowingError, "cannot override ORDER BY clause of window %q", def.Refname)
	case base.FrameOptions&frameGiven != 0:
		at.fail(sqlstate.WindowingError, "cannot copy window %q because it has a frame clause", def.Refname)
	}
	return &pg.WindowDef{
		PartitionClause: base.PartitionClause, OrderClause: slices.Concat(base.OrderClause, order),
		FrameOptions: def.FrameOptions, StartOffset: def.StartOffset, EndOffset: def.EndOffset, Location: def.Location,
	}
}

func (b *binder) windowCall(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at, k := position(call.Location), s.block
	switch clause := cmp.Or(k.clause, k.noWindows); {
	case clause != "":
		at.fail(sqlstate.WindowingError, "window functions are not allowed in %s", clause)
	case call.AggDistinct || len(call.AggOrder) > 0:
		at.unsupported("DISTINCT, ORDER BY or WITHIN GROUP in a window function")
	case name == "approx_count_distinct":
		at.unsupported(name + " as a window function")
	case call.AggFilter != nil && typing.AggregateNamed(name).WindowOnly:
		at.unsupported("FILTER on a window function that is no aggregate")
	}
	def := k.inherit(call.Over)
	if call.Over.Name != "" {
		def = k.windowNamed(call.Over.Name, position(call.Over.Location))
	}
	var w logical.Window
	var c ir.WindowCall
	k.within("", "a window function", func() {
		c.Measure, w.Order = b.measure(name, call, s), b.innerOrder(def.OrderClause, s)
		for _, e := range b.exprs(def.PartitionClause, s) {
			w.Partition = append(w.Partition, typing.Resolve(e))
		}
		c.Frame = b.frame(def, w.Order, s)
	})
	k.windowCalls++
	at.limit(k.windowCalls, maxColumns, "window functions")
	return b.noteUse(b.addWindowCall(k, w, c), use{name, at, k})
}

// addWindowCall files a call with the others over the same partitions and order, and returns its column.
func (b *binder) addWindowCall(k *block, w logical.Window, c ir.WindowCall) *ir.Ref {
	i := slices.IndexFunc(k.windows, func(other logical.Window) bool {
		return slices.EqualFunc(w.Partition, other.Partition, func(x, y ir.Expr) bool { return x.ID() == y.ID() }) &&
			slices.EqualFunc(w.Order, other.Order, func(x, y ir.SortKey) bool {
				return x.Expr.ID() == y.Expr.ID() && x.Descending == y.Descending && x.NullsFirst == y.NullsFirst
			})
	})
	if i < 0 {
		i, k.windows = len(k.windows), append(k.windows, w)
	}
	shared, id := &k.windows[i], c.ID()
	j := slices.IndexFunc(shared.Calls, func(other ir.WindowCall) bool { return other.Frame == c.Frame && other.ID() == id })
	if j < 0 {
		j, shared.Calls, shared.Results = len(shared.Calls), append(shared.Calls, c), append(shared.Results, b.Column(c.Type))
	}
	return shared.Results[j]
}

// frame binds a frame clause. It may widen order's key to the type of a RANGE's offsets.
func (b *binder) frame(def *pg.WindowDef, order []ir.SortKey, s *scope) ir.Frame {
	at, bits := position(def.Location), def.FrameOptions
	f := ir.Frame{Start: ir.Bound{Kind: boundKind(bits)}, End: ir.Bound{Kind: boundKind(bits >> 1)}}
	if f.End.Kind == ir.CurrentRow {
		f.End.Kind = ir.DefaultBound
	}
	switch {
	case bits&frameRows != 0:
		f.Unit = ir.Rows
	case bits&frameGroups != 0 && len(order) == 0:
		at.fail(sqlstate.WindowingError, "GROUPS mode requires an ORDER BY clause")
	case bits&frameGroups != 0:
		f.Unit = ir.Groups
	}
	switch {
	case bits&frameExcludeCurrentRow != 0:
		f.Exclude = ir.ExcludeCurrentRow
	case bits&frameExcludeGroup != 0:
		f.Exclude = ir.ExcludeGroup
	case bits&frameExcludeTies != 0:
		f.Exclude = ir.ExcludeTies
	}
	var offsets []ir.Expr
	var bounds []*ir.Bound
	for i, n := range []*pg.Node{def.StartOffset, def.EndOffset} {
		if n != nil {
			offsets, bounds = append(offsets, b.expr(n, s)), append(bounds, []*ir.Bound{&f.Start, &f.End}[i])
		}
	}
	for i, e := range typeOffsets(offsets, f.Unit, order, at) {
		v, constant := ir.ConstOf(e)
		switch {
		case !constant:
			at.unsupported("a frame offset that is not a literal")
		case v.Null || v.Float != v.Float || v.Compare(ir.Value{Type: v.Type}) < 0:
			at.fail(sqlstate.InvalidFrameOffset, "frame offset must not be null or negative")
		}
		bounds[i].Offset = v
		if (v.Months != 0 || v.Days != 0) && order[0].Expr.Type().Kind == ir.TimestampTZ && !pgtime.IsUTC(b.opts.Zone) {
			f.Zone = pgtime.ZoneName(b.opts.Zone)
		}
	}
	return f
}

func boundKind(bits int32) ir.BoundKind {
	switch {
	case bits&frameUnboundedFollowing != 0:
		return ir.UnboundedFollowing
	case bits&frameCurrentRow != 0:
		return ir.CurrentRow
	case bits&framePreceding != 0:
		return ir.Preceding
	case bits&frameFollowing != 0:
		return ir.Following
	}
	return ir.DefaultBound
}

func typeOffsets(offsets []ir.Expr, unit ir.FrameUnit, order []ir.SortKey, at position) []ir.Expr {
	t := ir.Int64.Type()
	if unit == ir.Range && len(offsets) > 0 {
		if len(order) != 1 {
			at.fail(sqlstate.WindowingError, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
		}
		switch key := order[0].Expr; {
		case key.Type().Kind.IsNumeric():
			all := at.exprs(typing.Comparable("RANGE", append(offsets, key)...))
			order[0].Expr = all[len(offsets)]
			return all[:len(offsets)]
		case key.Type().Kind == ir.Date:
			order[0].Expr = ir.NewCast(key, ir.Timestamp.Type())
		case !key.Type().Kind.IsTimestamp() && key.Type().Kind != ir.Interval:
			at.unsupported("RANGE with an offset over type " + typing.Name(key.Type()))
		}
		t = ir.Interval.Type()
	}
	for i, e := range offsets {
		offsets[i] = at.expr(typing.Coerce("the frame", e, t))
	}
	return offsets
}
