package clickhouse

import (
	"errors"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// checked is the dialect of aggregates: one that throws is computed here from its rows instead.
var checked = chsql.Dialect{Throws: true}

// Aggregate implements [remote.Table]. It is fetched at once, since only its result shows that ClickHouse could compute it.
func (t *Table) Aggregate(p *remote.Pusher, n *ir.Aggregate, s remote.Selection) ir.Node {
	pushed, left := t.split(checked, s.Where)
	if n.OwnTraits().Has(ir.Volatile) {
		return nil
	}
	r := t.request(pushed)
	finish := whole(r, n, left)
	if finish == nil {
		r = t.request(pushed)
		finish = partial(r, n, left)
	}
	if finish == nil {
		return nil
	}
	rows, err := p.Fetch(r)
	if errors.Is(err, errThrown) || rows == nil && err == nil {
		return nil
	}
	p.Fail(err)
	return finish(p.Scan(t, r, rows))
}

func (r *request) addKey(e ir.Expr) (ir.Expr, bool) {
	if _, ok := r.table.term(checked, e); !ok {
		return nil, false
	}
	key, err := checked.GroupKey(e, r.From.Columns)
	if err != nil {
		return nil, false
	}
	r.Keys++
	return r.add(scalar(key)), true
}

func (t *Table) measure(m ir.Measure) (field, bool) {
	if ir.TraitsOf(m.Exprs()...).Has(ir.Raises) {
		return field{}, false
	}
	if m.Fn == ir.Summarize && m.IsPlainSummary() {
		if x, err := checked.Argument(m, t.From.Columns); err == nil {
			return summary(m, x), true
		}
	} else if term, err := checked.Measure(m, t.From.Columns); err == nil && chsql.Held(m.Type) != "" {
		return scalar(term), true
	}
	return field{}, false
}

// whole asks for an aggregate's own groups. It returns what finishes them, or nil if ClickHouse cannot find them.
func whole(r *request, n *ir.Aggregate, left []ir.Expr) func(ir.Node) ir.Node {
	if len(left) > 0 || len(n.Sets) > 0 || len(n.Schema()) == 0 {
		return nil
	}
	var columns []ir.Expr
	for _, k := range n.Keys {
		key, ok := r.addKey(k)
		if columns = append(columns, key); !ok {
			return nil
		}
	}
	for _, m := range n.Measures {
		parts, results := remote.PartsOf(m), []ir.Expr(nil)
		for _, part := range parts.Measures {
			f, ok := r.table.measure(part)
			if !ok {
				return nil
			}
			results = append(results, r.add(f))
		}
		columns = append(columns, parts.Finish(results))
	}
	return func(rows ir.Node) ir.Node { return ir.Select(rows, columns...) }
}

// finer collects the keys of groups within which every expression that is left to compute here is constant.
type finer struct {
	*request
	keys map[ir.ID]ir.Expr
	lost bool // grouping drops the sign of a zero that matters
}

// over returns an expression in terms of keys, which are its largest parts that ClickHouse can compute.
func (f *finer) over(e ir.Expr) ir.Expr {
	if e == nil {
		return nil
	}
	timeline, timed := coverage.TimelineOf(ir.ScanAll(f.table.Schema))
	if _, ok := f.table.term(checked, e); !ok && timed && timeline.Grain(e) > 0 {
		overPanes := timeline.OverPanes(e, timeline.Grain(e))
		mayGiveUp := ir.Contains(overPanes, func(e ir.Expr) bool { return ir.CallOf(e, ir.NotBefore) != nil })
		if !mayGiveUp {
			e = overPanes
		}
	}
	e = ir.Replace(e, func(e ir.Expr) ir.Expr {
		if len(e.Columns()) == 0 {
			return e
		}
		if f.keys[e.ID()] == nil {
			f.keys[e.ID()], _ = f.addKey(e)
		}
		return f.keys[e.ID()]
	})
	f.lost = f.lost || slices.ContainsFunc(e.Columns(), func(c int) bool { return ir.TellsZeros(e, c) })
	return e
}

// partial asks for finer groups than an aggregate's. It returns what filters and rolls them up, or nil
// if a measure needs the rows themselves.
func partial(r *request, n *ir.Aggregate, left []ir.Expr) func(ir.Node) ir.Node {
	f := &finer{request: r, keys: map[ir.ID]ir.Expr{}}
	outer, where := ir.Aggregate{Sets: n.Sets}, []ir.Expr(nil)
	for _, c := range left {
		where = append(where, f.over(c))
	}
	for _, k := range n.Keys {
		outer.Keys = append(outer.Keys, f.over(k))
	}
	columns, sent := n.Schema().Refs()[:len(n.Keys):len(n.Keys)], map[int]field{}
	for _, m := range n.Measures {
		parts, results := remote.PartsOf(m), []ir.Expr(nil)
		for _, part := range parts.Measures {
			var result ir.Expr = ir.NewRef(len(n.Keys)+len(outer.Measures), part.Type)
			rolled := ir.Measure{Fn: part.Fn.RollUp, Type: part.Type, Sketch: part.Sketch}
			inner := part
			if _, ok := r.table.term(checked, ir.AllOf(part.Filter)); !ok {
				inner.Filter = nil
			}
			if partField, ok := r.table.measure(inner); ok && rolled.Fn != nil && !part.Distinct {
				if sent[len(outer.Measures)] = partField; inner.Filter == nil {
					rolled.Filter = f.over(part.Filter)
				}
				if part.Fn == ir.Count {
					result = ir.NewCall(ir.Coalesce, part.Type, result, ir.NewConst(ir.IntValue(0)))
				}
			} else if part.Distinct || part.Fn.IgnoresRepeats || countsDistinct(part) {
				rolled = part.Map(f.over)
			} else {
				return nil
			}
			outer.Measures, results = append(outer.Measures, rolled), append(results, result)
		}
		columns = append(columns, parts.Finish(results))
	}
	if f.lost || r.Keys == 0 { // without keys there would be a row even for no input
		return nil
	}
	for i := range outer.Measures {
		if partField, ok := sent[i]; ok {
			outer.Measures[i].Args = []ir.Expr{r.add(partField)}
		}
	}
	if len(n.Sets) > 0 {
		columns = append(columns, ir.NewRef(len(n.Keys)+len(outer.Measures), ir.Int64.Type()))
	}
	return func(rows ir.Node) ir.Node {
		outer.Input = ir.Where(rows, where...)
		return ir.Select(outer.Build(), columns...)
	}
}
