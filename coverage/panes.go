package coverage

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

const day = 24 * time.Hour

// Timeline is the time column of a table's scan.
type Timeline struct{ column ir.Expr }

// TimelineOf returns the timeline of a base that is a table: its declared time, or its only timestamp.
func TimelineOf(base ir.Node) (t Timeline, ok bool) {
	scan, ok := base.(*ir.Scan)
	if !ok || scan.Table.Metric {
		return t, false
	}
	found := 0
	for i, c := range scan.Table.Columns {
		if c.Type.Kind.IsTimestamp() && (scan.Table.Time == "" || scan.Table.Time == c.Name) {
			t.column, found = scan.Table.Columns.Ref(i), found+1
		}
	}
	return t, found == 1
}

// Pane returns the key of a pane state: the start of each row's pane. Panes start at 1970.
func (t Timeline) Pane(width time.Duration) ir.Expr { return paneOf(t.column, width) }

func paneOf(at ir.Expr, width time.Duration) ir.Expr {
	return ir.NewCall(ir.DateBin, at.Type(), ir.NewConst(ir.DurationValue(width)), at, ir.NewConst(ir.Value{Type: at.Type()}))
}

// PaneWidth returns the width of the panes that an aggregate is keyed by, with their key, or 0.
func (g *Grouping) PaneWidth() (time.Duration, ir.Expr) {
	if t, ok := TimelineOf(g.Input.Base); ok {
		for _, k := range g.Keys {
			if width := t.grain(k); width > 0 && k.ID() == t.Pane(width).ID() {
				return width, k
			}
		}
	}
	return 0, nil
}

// is reports whether e is the time. All timestamps are in UTC, so a cast between them changes nothing.
func (t Timeline) is(e ir.Expr) bool {
	if c := ir.CallOf(e, ir.Cast); c != nil && c.Type().Kind.IsTimestamp() {
		return t.is(c.Args[0])
	}
	return e.ID() == t.column.ID()
}

// CommonGrain returns the widest panes that compose both widths. Any panes compose a width of 0.
func CommonGrain(a, b time.Duration) time.Duration {
	for b != 0 {
		a, b = b, a%b
	}
	return a.Abs()
}

// fieldGrains has the time for which each unit of date_trunc and extract stays the same.
var fieldGrains = map[pgtime.Unit]time.Duration{
	"minute": time.Minute, "hour": time.Hour, "day": day, "dow": day, "isodow": day, "doy": day, "week": day,
	"month": day, "quarter": day, "year": day, "isoyear": day, "decade": day, "century": day, "millennium": day,
}

// grain returns the widest panes within which a bucket stays the same, or 0 if e is no bucket.
func (t Timeline) grain(e ir.Expr) time.Duration {
	c, ok := e.(*ir.Call)
	if !ok {
		return 0
	}
	var width time.Duration
	var at ir.Expr
	switch {
	case c.Fn == ir.Cast && c.Type().Kind == ir.Date:
		width, at = day, c.Args[0]
	case c.Fn == ir.DateTrunc || c.Fn == ir.Extract:
		width, at = unitGrain(c), c.Args[1]
	case c.Fn == ir.DateBin || c.Fn == ir.TimeBucket:
		width, at = binGrain(c.Args[0], c.Args[2]), c.Args[1]
	case c.Fn == ir.TimeBucketInZone:
		width, at = zonedBinGrain(c), c.Args[1]
	case c.Fn == ir.ToChar && len(c.Args) == 2:
		width, at = templateGrain(c.Args[1]), c.Args[0]
	case c.Fn == ir.Floor:
		width, at = epochGrain(c.Args[0])
	}
	if width == 0 {
		return 0
	}
	ofShift, shifted := t.shiftGrain(at)
	ofZone, known := zoneGrain(c)
	if !shifted || !known {
		return 0
	}
	return CommonGrain(width, CommonGrain(ofShift, ofZone))
}

func unitGrain(c *ir.Call) time.Duration {
	name, _ := ir.ConstOf(c.Args[0])
	unit, _ := pgtime.ParseUnit(name.Text)
	if unit == "second" && c.Fn == ir.DateTrunc {
		return time.Second
	}
	return fieldGrains[unit]
}

// plainTemplate matches the templates of to_char that have only separators, and fields of a minute or more.
var plainTemplate = regexp.MustCompile(`^((YYYY|MM|Mon|DD|Dy|HH24|MI)([-/.: 0]+|$))+$`)

// templateGrain returns the time for which to_char gives the same text, or 0 if that is not known.
func templateGrain(e ir.Expr) time.Duration {
	template, _ := ir.ConstOf(e)
	switch {
	case !plainTemplate.MatchString(template.Text):
		return 0
	case strings.Contains(template.Text, "MI"):
		return time.Minute
	case strings.Contains(template.Text, "HH24"):
		return time.Hour
	}
	return day
}

// maxGrainDays keeps widths far from overflowing a duration.
const maxGrainDays = 10_000

func binGrain(every, from ir.Expr) time.Duration {
	stride, fixed := ir.ConstOf(every)
	origin, anchored := ir.ConstOf(from)
	if !fixed || !anchored || stride.Null || origin.Null || stride.Months < 0 || stride.Days < 0 || stride.Int < 0 ||
		stride.Days > maxGrainDays || stride.Int > maxGrainDays*day.Microseconds() {
		return 0
	}
	width := time.Duration(stride.Days)*day + time.Duration(stride.Int)*time.Microsecond
	if stride.Months > 0 {
		width = CommonGrain(width, day)
	}
	if width == 0 {
		return 0
	}
	return CommonGrain(width, time.Duration(origin.Int%width.Microseconds())*time.Microsecond)
}

// epochGrain reads extract(epoch from time), alone or divided by whole seconds. It also returns the time.
func epochGrain(e ir.Expr) (time.Duration, ir.Expr) {
	seconds := 1.0
	if div := ir.CallOf(e, ir.Div); div != nil {
		by, _ := ir.ConstOf(div.Args[1])
		e, seconds = div.Args[0], by.Float
	}
	if cast := ir.CallOf(e, ir.Cast); cast != nil && cast.Type().Kind == ir.Float64 {
		e = cast.Args[0]
	}
	c := ir.CallOf(e, ir.Extract)
	if c == nil || !(seconds >= 1 && seconds <= maxGrainDays*day.Seconds()) || seconds != float64(int64(seconds)) {
		return 0, nil
	}
	if unit, _ := ir.ConstOf(c.Args[0]); unit.Text != "epoch" {
		return 0, nil
	}
	return time.Duration(seconds) * time.Second, c.Args[1]
}

// Grain returns the widest panes that compose all the buckets of time in e, or 0 if it has none.
func (t Timeline) Grain(e ir.Expr) (all time.Duration) {
	ir.Replace(e, func(e ir.Expr) ir.Expr {
		all = CommonGrain(all, t.grain(e))
		return nil
	})
	return all
}

// OverPanes returns e with each bucket that the panes compose computed from the start of the row's pane.
func (t Timeline) OverPanes(e ir.Expr, width time.Duration) ir.Expr {
	return ir.Replace(e, func(e ir.Expr) ir.Expr {
		if grain := t.grain(e); grain == 0 || grain%width != 0 {
			return nil
		}
		pane := t.Pane(width)
		if e.ID() == pane.ID() {
			return e
		}
		return t.fromPane(e, width)
	})
}

// fromPane puts the start of the row's pane in place of its time.
func (t Timeline) fromPane(e ir.Expr, width time.Duration) ir.Expr {
	c, ok := e.(*ir.Call)
	if e.ID() == t.column.ID() {
		return t.Pane(width)
	}
	if !ok || len(e.Columns()) == 0 {
		return e
	}
	args := make([]ir.Expr, len(c.Args))
	for i, a := range c.Args {
		args[i] = t.fromPane(a, width)
	}
	if zone, named := zoneOf(c); zone != nil && named {
		args[1] = whereAligned(args[1], zone, width)
	}
	return c.WithArgs(args...)
}

// Bounds reports whether a condition is one end of a time range.
func (t Timeline) Bounds(condition ir.Expr) bool {
	fn, _ := t.bound(condition)
	return fn != nil
}

// bound reads a condition as "time fn limit".
func (t Timeline) bound(condition ir.Expr) (fn *ir.Function, limit ir.Expr) {
	c, ok := condition.(*ir.Call)
	if !ok || c.Fn != ir.Lt && c.Fn != ir.Le && c.Fn != ir.Gt && c.Fn != ir.Ge || c.Traits().Has(ir.Volatile) {
		return nil, nil
	}
	switch a, b := c.Args[0], c.Args[1]; {
	case t.is(a) && len(b.Columns()) == 0:
		return c.Fn, ir.NewCast(b, t.column.Type())
	case t.is(b) && len(a.Columns()) == 0:
		return c.Fn.Flipped, ir.NewCast(a, t.column.Type())
	}
	return nil, nil
}

// wholePanes returns the comparison that a time meets if all of its pane meets a bound, and whether
// that is known to be the bound itself. Parameters stay in it, so one route serves every range.
func wholePanes(fn *ir.Function, limit ir.Expr, width time.Duration) (_ *ir.Function, _ ir.Expr, aligned bool) {
	// A lower limit is rounded up to a pane's start, and an upper one down.
	by := map[*ir.Function]time.Duration{ir.Ge: width - time.Microsecond, ir.Gt: width, ir.Le: time.Microsecond}[fn]
	v, constant := ir.ConstOf(limit)
	if fn == ir.Le || fn == ir.Gt {
		v.Int++
	}
	if by > 0 {
		limit = ir.NewCall(ir.TimeAdd, limit.Type(), limit, ir.NewConst(ir.DurationValue(by)))
	}
	fn = map[*ir.Function]*ir.Function{ir.Ge: ir.Ge, ir.Gt: ir.Ge, ir.Le: ir.Lt, ir.Lt: ir.Lt}[fn]
	if constant && !v.Null && v.Int%width.Microseconds() == 0 {
		return fn, ir.NewConst(v), true
	}
	return fn, paneOf(limit, width), false
}

// composed answers an aggregate from the whole panes of its time range, and from the raw rows at the
// range's ends, which are aggregated as the state's own were.
func (d *definition) composed(g *Grouping, read ir.Node) ir.Node {
	width := d.width
	if _, plain := d.node.(*ir.Aggregate); width == 0 || !plain || len(g.Input.After) > 0 {
		return nil
	}
	t, _ := TimelineOf(g.Input.Base)
	overPanes := func(e ir.Expr) ir.Expr { return t.OverPanes(e, width) }
	stored, _ := ir.InTermsOf(d.pane, d.keys)
	query := Grouping{Input: Form{Base: g.Input.Base}, Measures: slices.Clone(g.Measures)}
	var inside, ragged []ir.Expr
	for _, c := range g.Input.Where {
		fn, limit := t.bound(c)
		if fn == nil {
			if d.grouping.Input.Where.Implies(c) { // the state applies it, in this spelling
				query.Input.Where = append(query.Input.Where, c)
			} else {
				query.Input.Where = append(query.Input.Where, overPanes(c))
			}
			continue
		}
		fn, limit, aligned := wholePanes(fn, limit, width)
		if inside = append(inside, ir.Predicate(fn, stored, limit)); !aligned {
			ragged = append(ragged, ir.Predicate(fn.Negated, t.column, limit))
		}
	}
	for _, k := range g.Keys {
		query.Keys = append(query.Keys, overPanes(k))
	}
	for i, m := range query.Measures {
		if !slices.ContainsFunc(d.grouping.Measures, func(s ir.Measure) bool { return s.Filter != nil && m.Filter != nil && s.Filter.ID() == m.Filter.ID() }) {
			query.Measures[i].Filter = overPanes(m.Filter)
		}
	}
	rows := ir.Where(read, inside...)
	if len(ragged) > 0 {
		edges := *d.grouping
		edges.Input = Form{Base: g.Input.Base, Where: slices.Concat(logic.Selection{ir.AnyOf(ragged...)}, g.Input.Where)}
		rows = ir.SetOp{Kind: ir.Union, All: true, Branches: []ir.Node{rows, edges.Node()}}.Build()
	}
	return d.rollUp(&query, rows)
}

// Node returns the aggregate in the canonical shape of a table state's definition.
func (g *Grouping) Node() *ir.Aggregate {
	input := g.Input.selected(g.Input.Where, g.Input.After)
	if scan, ok := g.Input.Base.(*ir.Scan); ok && len(g.Input.After) == 0 { // so that row groups are skipped
		selected := *scan
		selected.Where = ir.AllOf(canonical(g.Input.Where)...)
		input = selected.Build()
	}
	return ir.Aggregate{Input: input, Keys: g.Keys, Measures: g.Measures}.Build()
}

// ReadsEdges reports whether a table state's cover also scans the table.
func (c Cover) ReadsEdges() (does bool) {
	ir.Walk(c.Plan, func(n ir.Node) {
		_, scan := n.(*ir.Scan)
		does = does || scan && c.State.Kind == Table
	})
	return does
}
