package tpch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
)

type catalog map[string]*ir.Table

func (c catalog) Names() []string                      { return slices.Sorted(maps.Keys(c)) }
func (c catalog) Table(name string) (*ir.Table, error) { return c[name], nil }

// rel is a plan under construction. Scans and joins are spelled out as IR; SQL serves only to type
// the expressions and the steps over one input. After a mistake, every step just passes it on.
type rel struct {
	node  ir.Node
	names []string
	err   error
}

func (c catalog) scan(table, columns, where string) rel {
	t := c[table]
	if t == nil {
		return rel{err: fmt.Errorf("there is no table %s", table)}
	}
	all := rel{node: ir.ScanAll(t)}
	for _, column := range t.Columns {
		all.names = append(all.names, column.Name)
	}
	scan, out := ir.Scan{Table: t}, rel{names: strings.Fields(columns)}
	for _, name := range out.names {
		at := slices.Index(all.names, name)
		if at < 0 {
			return rel{err: fmt.Errorf("%s has no column %s", table, name)}
		}
		scan.Columns = append(scan.Columns, at)
	}
	if where != "" {
		scan.Where, out.err = all.condition(where)
	}
	out.node = scan.Build()
	return out
}

// lower lowers a query over a table r that has the relation's columns.
func (r rel) lower(text string) (ir.Query, error) {
	if r.err != nil {
		return ir.Query{}, r.err
	}
	columns := slices.Clone(r.node.Schema())
	for i := range columns {
		columns[i].Name = r.names[i]
	}
	return sql.Lower(text, sql.Options{Catalog: catalog{"r": {Name: "r", Columns: columns}}})
}

func (r rel) condition(text string) (ir.Expr, error) {
	q, err := r.lower("SELECT " + text + " FROM r")
	if err != nil {
		return nil, err
	}
	return ir.ExprsOf(q.Root)[0], nil
}

// then adds the steps of "SELECT columns FROM r rest".
func (r rel) then(columns, rest string) rel {
	q, err := r.lower("SELECT " + columns + " FROM r " + rest)
	if err != nil {
		return rel{err: err}
	}
	return rel{names: q.Names, node: ir.Transform(q.Root, func(n ir.Node) ir.Node {
		if _, ok := n.(*ir.Scan); ok {
			return r.node
		}
		return n
	})}
}

// as renames the columns.
func (r rel) as(names string) rel {
	r.names = strings.Fields(names)
	return r
}

// probe is the inner join that holds build in memory and streams r.
func (r rel) probe(build rel, on string) rel { return r.join(ir.Join{}, build, on) }

func (r rel) join(j ir.Join, right rel, on string) rel {
	for _, side := range []rel{r, right} {
		if side.err != nil {
			return side
		}
	}
	j.Left, j.Right = r.node, right.node
	both := rel{node: ir.Join{Left: j.Left, Right: j.Right}.Build(), names: slices.Concat(r.names, right.names)}
	if j.On, both.err = both.condition(on); both.err != nil {
		return both
	}
	if j.Kind == ir.MarkJoin {
		j.On, j.Test, both.names = nil, j.On, append(slices.Clone(r.names), "mark")
	}
	both.node = j.Build()
	both.names = both.names[:len(both.node.Schema())]
	return both
}
