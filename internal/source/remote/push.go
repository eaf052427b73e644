package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/ir"
)

// Request is a query to a server, as a table of the engine's. Each scan sends it again.
type Request interface {
	table.Table
	fmt.Stringer
	Columns() ir.Schema
}

// Sent is a query that a plan sends.
type Sent struct{ Server, Query string }

// Push returns a plan in which what servers can do is read from them, and the environment to run that in.
func Push(ctx context.Context, plan ir.Node, env engine.Env) (ir.Node, engine.Env, error) {
	room := cmp.Or(env.Pool, memory.Default()).ForWork() / 4 // A larger result is not fetched, but computed here.
	p := newPusher(env)
	p.fetch = func(r Request) (table.Table, error) { return Fetch(ctx, r, room) }
	plan = p.rewrite(plan)
	return plan, p.env, p.err
}

// Queries returns what [Push] would send for a plan, if no row got in its way.
func Queries(plan ir.Node, env engine.Env) []Sent {
	p := newPusher(env)
	p.fetch = func(r Request) (table.Table, error) { return r, nil }
	p.rewrite(plan)
	return p.sent
}

// Pusher is the rewriting of one plan.
type Pusher struct {
	env   engine.Env
	fetch func(Request) (table.Table, error)
	done  map[ir.ID]ir.Node
	sent  []Sent
	err   error
}

func newPusher(env engine.Env) *Pusher {
	env.Tables = maps.Clone(env.Tables)
	return &Pusher{env: env, done: map[ir.ID]ir.Node{}}
}

// Fetch sends a request at once, for a result that only its arrival shows to be possible. It returns
// nil if the result is too large to hold.
func (p *Pusher) Fetch(r Request) (table.Table, error) { return p.fetch(r) }

// Fail makes an error that of the whole plan.
func (p *Pusher) Fail(err error) { p.err = cmp.Or(p.err, err) }

// Scan returns the node that reads a request's rows, which are the request itself unless it was fetched.
func (p *Pusher) Scan(from Table, r Request, rows table.Table) ir.Node {
	p.sent = append(p.sent, Sent{from.Server(), r.String()})
	t := &ir.Table{Name: fmt.Sprint("\x00remote ", len(p.sent)), Columns: r.Columns()} // SQL cannot spell it
	p.env.Tables[t.Name] = rows
	return ir.ScanAll(t)
}

func (p *Pusher) tableOf(n ir.Node) Table {
	scan, isScan := n.(*ir.Scan)
	if !isScan || scan.Table.Metric {
		return nil
	}
	t, _ := p.env.Tables[scan.Table.Name].(Table)
	return t
}

func (p *Pusher) rewrite(root ir.Node) ir.Node {
	found := false
	ir.Walk(root, func(n ir.Node) { found = found || p.tableOf(n) != nil })
	if !found {
		return root
	}
	return p.node(root)
}

func (p *Pusher) node(n ir.Node) ir.Node {
	if p.err != nil {
		return n
	}
	if p.done[n.ID()] == nil {
		p.done[n.ID()] = p.pushed(n)
	}
	return p.done[n.ID()]
}

func (p *Pusher) pushed(n ir.Node) ir.Node {
	if s := p.selectionOf(n); s != nil {
		return s.table.Rows(p, *s, nil)
	}
	s := p.below(n)
	if s == nil {
		return ir.MapInputs(n, p.node)
	}
	var limit *ir.Limit
	switch overTable := n.MapExprs(p.over(s.Columns)).(type) {
	case *ir.Aggregate:
		if p.err != nil {
			return n
		}
		if out := s.table.Aggregate(p, overTable, *s); out != nil {
			return out
		}
		s.narrow(n)
	case *ir.Project:
		s.narrow(n)
	case *ir.Limit:
		limit = overTable
	}
	return n.WithInputs(s.table.Rows(p, *s, limit))
}

// Selection is some rows of a table, and columns computed from each. Its expressions read the table's
// columns, and have no parameters.
type Selection struct {
	Where   []ir.Expr
	Columns []ir.Expr
	table   Table
}

// narrow leaves out the columns that a node, which passes none on, does not read.
func (s *Selection) narrow(n ir.Node) {
	read := ir.ColumnsOf(ir.ExprsOf(n)...)
	for i, c := range s.Columns {
		if !read.Has(i) {
			s.Columns[i] = ir.NewConst(ir.NullValue(c.Type()))
		}
	}
}

// over returns what makes an expression over some columns one over the table, with its parameters bound.
func (p *Pusher) over(columns []ir.Expr) func(ir.Expr) ir.Expr {
	return func(e ir.Expr) ir.Expr {
		bound, err := kernel.Bind(ir.Substitute(e, columns), p.env.Params)
		p.Fail(err)
		return bound
	}
}

// selectionOf returns nil unless a node only filters and projects a remote table. It stops
// below a projection that has to be computed for each row, and below a filter that would hide an error.
func (p *Pusher) selectionOf(node ir.Node) *Selection {
	switch n := node.(type) {
	case *ir.Scan:
		if t := p.tableOf(n); t != nil {
			s := &Selection{table: t}
			all := n.Table.Columns.Refs()
			for _, c := range n.Columns {
				s.Columns = append(s.Columns, all[c])
			}
			s.Where = ir.Conjuncts(p.over(all)(ir.AllOf(n.Where)))
			return s
		}
	case *ir.Filter:
		if s := p.below(n); s != nil && !ir.TraitsOf(s.Where...).Has(ir.Raises) {
			s.Where = append(s.Where, ir.Conjuncts(p.over(s.Columns)(n.Predicate))...)
			return s
		}
	case *ir.Project:
		if s := p.below(n); s != nil && !n.OwnTraits().Has(ir.Raises|ir.Volatile) {
			s.Columns = n.MapExprs(p.over(s.Columns)).(*ir.Project).Exprs
			return s
		}
	}
	return nil
}

// below returns the selection that is a node's one input, unless all its readers have to see the same chance rows.
func (p *Pusher) below(n ir.Node) *Selection {
	if len(n.Inputs()) != 1 || n.Inputs()[0].Traits().Has(ir.Volatile) {
		return nil
	}
	return p.selectionOf(n.Inputs()[0])
}

// PartsOf takes an average apart, and leaves any other measure whole.
func PartsOf(m ir.Measure) ir.Parts {
	if parts, ok := m.SumAndCount(); ok {
		return parts
	}
	return ir.Parts{Measures: []ir.Measure{m}, Finish: func(r []ir.Expr) ir.Expr { return r[0] }}
}
