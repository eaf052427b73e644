package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
)

// Push returns a plan in which what ClickHouse can do is read from it, and the environment to run that
// in. Aggregates are fetched at once, since only their result shows that ClickHouse could compute them.
func Push(ctx context.Context, plan ir.Node, env engine.Env) (ir.Node, engine.Env, error) {
	room := cmp.Or(env.Pool, memory.Default()).ForWork() / 4 // A larger result is not fetched, but computed here.
	p := newPusher(env)
	p.fetch = func(r *request) (table.Table, error) { return r.fetch(ctx, room) }
	plan = p.rewrite(plan)
	return plan, p.env, p.err
}

// Queries returns what [Push] would send for a plan, if no row got in its way.
func Queries(plan ir.Node, env engine.Env) []string {
	p := newPusher(env)
	p.fetch = func(r *request) (table.Table, error) { return r, nil }
	p.rewrite(plan)
	return p.sent
}

type pusher struct {
	env   engine.Env
	fetch func(*request) (table.Table, error)
	done  map[ir.ID]ir.Node
	sent  []string
	err   error
}

func newPusher(env engine.Env) *pusher {
	env.Tables = maps.Clone(env.Tables)
	return &pusher{env: env, done: map[ir.ID]ir.Node{}}
}

func (p *pusher) remote(n ir.Node) *Table {
	if scan, ok := n.(*ir.Scan); ok && !scan.Table.Metric {
		t, _ := p.env.Tables[scan.Table.Name].(*Table)
		return t
	}
	return nil
}

func (p *pusher) rewrite(root ir.Node) ir.Node {
	found := false
	if ir.Walk(root, func(n ir.Node) { found = found || p.remote(n) != nil }); !found {
		return root
	}
	return p.node(root)
}

func (p *pusher) node(n ir.Node) (out ir.Node) {
	if out = p.done[n.ID()]; out != nil || p.err != nil {
		return cmp.Or(out, n)
	}
	defer func() { p.done[n.ID()] = out }()
	if s := p.selectionOf(n); s != nil {
		return p.rows(s, "")
	}
	s := p.below(n)
	if s == nil {
		return ir.MapInputs(n, p.node)
	}
	switch n := n.(type) {
	case *ir.Aggregate:
		if out = p.aggregate(n.MapExprs(p.over(s.columns)).(*ir.Aggregate), *s); out != nil {
			return out
		}
		s.narrow(n)
	case *ir.Project:
		s.narrow(n)
	case *ir.Limit:
		return n.WithInputs(p.rows(s, p.top(n, s)))
	}
	return n.WithInputs(p.rows(s, ""))
}

// selection is some rows of a table, and columns computed from each. Its expressions read the table's columns.
type selection struct {
	table   *Table
	where   []ir.Expr
	columns []ir.Expr
}

// narrow leaves out the columns that a node, which passes none on, does not read.
func (s *selection) narrow(n ir.Node) {
	read := ir.ColumnsOf(ir.ExprsOf(n)...)
	for i, c := range s.columns {
		if !read.Has(i) {
			s.columns[i] = ir.NewConst(ir.NullValue(c.Type()))
		}
	}
}

// over returns what makes an expression over some columns one over the table, with its parameters bound.
func (p *pusher) over(columns []ir.Expr) func(ir.Expr) ir.Expr {
	return func(e ir.Expr) ir.Expr {
		bound, err := kernel.Bind(ir.Substitute(e, columns), p.env.Params)
		p.err = cmp.Or(p.err, err)
		return bound
	}
}

// selectionOf returns nil unless a node only filters and projects a table of ClickHouse. It stops
// below a projection that has to be computed for each row, and below a filter that would hide an error.
func (p *pusher) selectionOf(node ir.Node) *selection {
	switch n := node.(type) {
	case *ir.Scan:
		if t := p.remote(n); t != nil {
			s, all := &selection{table: t}, n.Table.Columns.Refs()
			for _, c := range n.Columns {
				s.columns = append(s.columns, all[c])
			}
			s.where = ir.Conjuncts(p.over(all)(ir.AllOf(n.Where)))
			return s
		}
	case *ir.Filter:
		if s := p.below(n); s != nil && !ir.TraitsOf(s.where...).Has(ir.Raises) {
			s.where = append(s.where, ir.Conjuncts(p.over(s.columns)(n.Predicate))...)
			return s
		}
	case *ir.Project:
		if s := p.below(n); s != nil && !n.OwnTraits().Has(ir.Raises|ir.Volatile) {
			s.columns = n.MapExprs(p.over(s.columns)).(*ir.Project).Exprs
			return s
		}
	}
	return nil
}

// below returns the selection that is a node's one input, unless all its readers have to see the same chance rows.
func (p *pusher) below(n ir.Node) *selection {
	if len(n.Inputs()) != 1 || n.Inputs()[0].Traits().Has(ir.Volatile) {
		return nil
	}
	return p.selectionOf(n.Inputs()[0])
}

// term writes an expression, unless its errors are part of the answer: ClickHouse may not evaluate it for every row.
func (t *Table) term(d chsql.Dialect, e ir.Expr) (chsql.Term, bool) {
	term, err := d.Expr(e, t.From.Columns)
	return term, err == nil && !e.Traits().Has(ir.Raises) && chsql.Held(e.Type()) != ""
}

// split parts the conditions into those that ClickHouse applies, and those that are left.
func (s *selection) split(d chsql.Dialect) (pushed []string, left []ir.Expr) {
	raises := ir.TraitsOf(s.where...).Has(ir.Raises)
	for _, c := range s.where {
		// What can overflow runs after what is written before it, and so must not spare that an error.
		if term, ok := s.table.term(d, c); ok && (!raises || !c.Traits().Has(ir.Overflows)) {
			pushed = append(pushed, term.SQL)
		} else {
			left = append(left, c)
		}
	}
	return pushed, left
}

// scan returns the node that reads a request's rows.
func (p *pusher) scan(r *request, rows table.Table) ir.Node {
	p.sent = append(p.sent, r.String())
	t := &ir.Table{Name: fmt.Sprint("\x00clickhouse ", len(p.sent)), Columns: r.schema} // SQL cannot spell it
	p.env.Tables[t.Name] = rows
	return ir.ScanAll(t)
}

// rows streams the columns that a selection reads. Nothing in the query can throw, since by then some rows may have been used.
func (p *pusher) rows(s *selection, tail string) ir.Node {
	pushed, left := s.split(chsql.Dialect{})
	r, sent := s.table.request(pushed), make([]ir.Expr, len(s.table.From.Columns))
	for _, c := range ir.ColumnsOf(slices.Concat(left, s.columns)...) {
		sent[c] = r.add(scalar(s.table.From.Columns[c]))
	}
	r.Tail = tail
	return ir.Select(ir.Where(p.scan(r, r), ir.SubstituteAll(left, sent)...), ir.SubstituteAll(s.columns, sent)...)
}

// top returns the clauses that leave only the rows which a limit can keep, or "".
func (p *pusher) top(n *ir.Limit, s *selection) string {
	keys := n.MapExprs(p.over(s.columns)).(*ir.Limit).Order
	order, err := chsql.Dialect{}.OrderBy(keys, s.table.From.Columns)
	if _, left := s.split(chsql.Dialect{}); err != nil || len(left) > 0 || n.OwnTraits().Has(ir.Raises) || len(n.Per) > 0 || n.Count == ir.NoLimit || n.Count+n.Offset < 0 {
		return ""
	}
	return fmt.Sprint(order, "\nLIMIT ", n.Count+n.Offset)
}
