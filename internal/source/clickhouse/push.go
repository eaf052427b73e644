package clickhouse

import (
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// term writes an expression, unless its errors are part of the answer: ClickHouse may not evaluate it for every row.
func (t *Table) term(d chsql.Dialect, e ir.Expr) (chsql.Term, bool) {
	term, err := d.Expr(e, t.From.Columns)
	return term, err == nil && !e.Traits().Has(ir.Raises) && chsql.Held(e.Type()) != ""
}

// split parts conditions into those that ClickHouse applies, and those that are left.
func (t *Table) split(d chsql.Dialect, where []ir.Expr) (pushed []string, left []ir.Expr) {
	raises := ir.TraitsOf(where...).Has(ir.Raises)
	for _, c := range where {
		// What can overflow runs after what is written before it, and so must not spare that an error.
		if term, ok := t.term(d, c); ok && (!raises || !c.Traits().Has(ir.Overflows)) {
			pushed = append(pushed, term.SQL)
		} else {
			left = append(left, c)
		}
	}
	return pushed, left
}

// Rows implements [remote.Table]. Nothing in the query can throw, since by then some rows may have been used.
func (t *Table) Rows(p *remote.Pusher, s remote.Selection, limit *ir.Limit) ir.Node {
	pushed, left := t.split(chsql.Dialect{}, s.Where)
	r := t.request(pushed)
	sent := make([]ir.Expr, len(t.From.Columns))
	for _, c := range ir.ColumnsOf(slices.Concat(left, s.Columns)...) {
		sent[c] = r.add(scalar(t.From.Columns[c]))
	}
	if limit != nil && len(left) == 0 {
		r.Tail = t.top(limit)
	}
	return ir.Select(ir.Where(p.Scan(t, r, r), ir.SubstituteAll(left, sent)...), ir.SubstituteAll(s.Columns, sent)...)
}

// top returns the clauses that leave only the rows which a limit can keep, or "".
func (t *Table) top(n *ir.Limit) string {
	order, err := chsql.Dialect{}.OrderBy(n.Order, t.From.Columns)
	if err != nil || n.OwnTraits().Has(ir.Raises) || len(n.Per) > 0 || n.Count == ir.NoLimit || n.Count+n.Offset < 0 {
		return ""
	}
	return fmt.Sprint(order, "\nLIMIT ", n.Count+n.Offset)
}
