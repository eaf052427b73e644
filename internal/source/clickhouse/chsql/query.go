package chsql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/asapd/asapd/ir"
)

// Table is something that FROM can name.
type Table struct {
	Name    string // quoted
	Columns []Term
	// Prefix starts no column's name. An alias hides a column in all of its SELECT.
	Prefix string
}

// FreePrefix returns a [Table.Prefix] for a table with these columns.
func FreePrefix(columns ir.Schema) string {
	prefix := "_c"
	for slices.ContainsFunc(columns, func(c ir.Column) bool { return strings.HasPrefix(c.Name, prefix) }) {
		prefix += "c"
	}
	return prefix
}

// Select is one SELECT of a table.
type Select struct {
	From    Table
	Columns []string
	Keys    int // how many of the first columns it groups by
	Where   []string
	Tail    string // ORDER BY and LIMIT
}

// Alias returns the name of a column.
func (s Select) Alias(column int) string { return s.From.Prefix + strconv.Itoa(column+1) }

func (s Select) String() string {
	var columns, keys []string
	for i, c := range s.Columns {
		if columns = append(columns, c+" AS "+Name(s.Alias(i))); i < s.Keys {
			keys = append(keys, Name(s.Alias(i)))
		}
	}
	if columns == nil {
		columns = []string{"1"}
	}
	text := "SELECT " + strings.Join(columns, ", ") + "\nFROM " + s.From.Name
	if len(s.Where) > 0 {
		text += "\nWHERE " + strings.Join(s.Where, " AND ")
	}
	if len(keys) > 0 {
		text += "\nGROUP BY " + strings.Join(keys, ", ")
	}
	return text + s.Tail
}

// GroupKey writes a key of an aggregate.
func (d Dialect) GroupKey(e ir.Expr, row []Term) (t Term, err error) {
	defer recoverInto(&err)
	return d.groupKey(e, row), nil
}

func (d Dialect) groupKey(e ir.Expr, row []Term) Term {
	t := d.expr(e, row).Key()
	held(t.Type)
	return t
}

// OrderBy writes an ORDER BY clause, which is empty if no key can tell two rows apart.
func (d Dialect) OrderBy(keys []ir.SortKey, row []Term) (clause string, err error) {
	defer recoverInto(&err)
	return orderBy(d.order(keys, row)), nil
}

type level struct{ value, direction string }

func (d Dialect) order(keys []ir.SortKey, row []Term) (levels []level) {
	for _, k := range keys {
		t := d.expr(k.Expr, row)
		if held(t.Type); len(k.Expr.Columns()) == 0 {
			continue
		}
		direction := map[bool]string{true: " DESC"}[k.Descending] + map[bool]string{false: " NULLS LAST", true: " NULLS FIRST"}[k.NullsFirst]
		switch {
		case t.Type.Kind.IsFloat(): // ClickHouse puts NaN beside NULL
			levels = append(levels, level{call("isNaN", t.SQL), direction})
		case t.column != "" && t.tick > 1:
			t.SQL = t.column
		}
		levels = append(levels, level{t.SQL, direction})
	}
	return levels
}

func orderBy(levels []level) (clause string) {
	separator := "\nORDER BY "
	for _, l := range levels {
		clause, separator = clause+separator+l.value+l.direction, ", "
	}
	return clause
}

// Query writes a whole query, with native types. leaf gives the table behind a scan or a state.
func (d Dialect) Query(q ir.Query, leaf func(ir.Node) (Table, error)) (text string, err error) {
	defer recoverInto(&err)
	w := &writer{Dialect: d, leaf: leaf, prefix: FreePrefix(nil)}
	var taken ir.Schema
	for i, name := range q.Names {
		if taken = append(taken, ir.Column{Name: name}); slices.Contains(q.Names[:i], name) || name == "" {
			refuse("ClickHouse needs another name for each column, and %q is taken", name)
		}
	}
	ir.Walk(q.Root, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			taken = append(taken, scan.Table.Columns...)
		}
	})
	w.prefix = FreePrefix(taken)
	r := w.relation(q.Root)
	columns := make([]string, len(r.row))
	for i, t := range r.row {
		held(t.Type)
		r.Columns, columns[i] = append(r.Columns, t.Native()), Name(r.Alias(i))+" AS "+Name(q.Names[i])
	}
	// The user's names would hide the columns that the terms read, so they are given outside.
	for i, l := range r.order {
		r.order[i].value, r.Columns = Name(r.Alias(len(r.Columns))), append(r.Columns, l.value)
	}
	return "SELECT " + strings.Join(columns, ", ") + "\nFROM " + subquery(r.String()) + orderBy(r.order) + r.limit, nil
}

func subquery(text string) string { return "(\n  " + strings.ReplaceAll(text, "\n", "\n  ") + ")" }

type writer struct {
	Dialect
	leaf    func(ir.Node) (Table, error)
	prefix  string
	selects int
}

// relation is a SELECT whose columns are not written yet.
type relation struct {
	Select
	row   []Term
	order []level
	limit string
}

func (w *writer) from(name string, row []Term) relation {
	const mostSelects = 200
	if w.selects++; w.selects > mostSelects {
		refuse("the query is too long")
	}
	return relation{Select: Select{From: Table{Name: name, Prefix: fmt.Sprint(w.prefix, w.selects, "_")}}, row: row}
}

// closed returns a relation's text, and the terms that read its columns.
func (r relation) closed() (string, []Term) {
	row := make([]Term, len(r.row))
	for i, t := range r.row {
		if r.Columns = append(r.Columns, t.SQL); t.SQL == "" {
			r.Columns[i] = "NULL"
		} else {
			row[i] = t.named(r.Alias(i))
		}
	}
	if r.limit != "" {
		r.Tail = orderBy(r.order) + r.limit
	}
	return r.String(), row
}

func (w *writer) nested(r relation) relation {
	text, row := r.closed()
	return w.from(subquery(text), row)
}

// unordered returns the rows of a node for an operator that does not keep their order.
func (w *writer) unordered(n ir.Node) relation {
	r := w.relation(n)
	if r.limit != "" {
		return w.nested(r)
	}
	r.order = nil
	return r
}

func (w *writer) relation(node ir.Node) (r relation) {
	switch n := node.(type) {
	case *ir.Scan, *ir.ReadState:
		t, err := w.leaf(n)
		if err != nil {
			refuse("%v", err)
		}
		r = w.from(t.Name, t.Columns)
		if scan, ok := n.(*ir.Scan); ok {
			r.Where, r.row = texts(w.exprs(ir.Conjuncts(scan.Where), t.Columns)), nil
			for _, c := range scan.Columns {
				r.row = append(r.row, t.Columns[c])
			}
		}
	case *ir.Filter:
		if r = w.relation(n.Input); r.limit != "" {
			refuse("a filter above a LIMIT is not exported")
		}
		r.Where = append(r.Where, texts(w.exprs(ir.Conjuncts(n.Predicate), r.row))...)
	case *ir.Project:
		if r = w.relation(n.Input); n.Margin != 0 {
			refuse("a threshold on estimates has to be certified against the rows")
		}
		r.row = w.exprs(n.Exprs, r.row)
	case *ir.Sort:
		r = w.unordered(n.Input)
		r.order = w.order(n.Keys, r.row)
	case *ir.Limit:
		return w.limit(n)
	case *ir.Aggregate:
		return w.aggregate(n)
	case *ir.SetOp:
		return w.union(n)
	default:
		refuse("the operator %s is not exported", strings.TrimPrefix(fmt.Sprintf("%T", n), "*ir."))
	}
	return r
}

func (w *writer) limit(n *ir.Limit) (r relation) {
	if len(n.Order) > 0 {
		r = w.unordered(n.Input)
		r.order = w.order(n.Order, r.row)
	} else {
		r = w.relation(n.Input)
	}
	if r.limit != "" || len(n.Per) > 0 {
		refuse("a LIMIT for each group, or above another, is not exported")
	}
	if n.Count != ir.NoLimit {
		r.limit = fmt.Sprint("\nLIMIT ", n.Count)
	}
	if n.Offset > 0 {
		r.limit += fmt.Sprint("\nOFFSET ", n.Offset)
	}
	return r
}

func (w *writer) aggregate(n *ir.Aggregate) relation {
	if len(n.Sets) > 0 || len(n.Schema()) == 0 {
		refuse("grouping sets are not exported")
	}
	r := w.unordered(n.Input)
	var row []Term
	for _, k := range n.Keys {
		row = append(row, w.groupKey(k, r.row))
	}
	for _, m := range n.Measures {
		row = append(row, w.measure(m, r.row, w.Dialect, call))
	}
	r.row, r.Keys = row, len(n.Keys)
	return w.nested(r)
}

func (w *writer) union(n *ir.SetOp) relation {
	if n.Kind != ir.Union || !n.All {
		refuse("of the set operations only UNION ALL is exported")
	}
	var branches []string
	var row []Term
	for _, branch := range n.Branches {
		text, own := w.unordered(branch).closed()
		if branches = append(branches, text); row == nil {
			row = own
		}
		for i, t := range own {
			row[i].most, row[i].number, row[i].rounded = max(row[i].most, t.most), row[i].number && t.number, row[i].rounded || t.rounded
		}
	}
	return w.from(subquery(strings.Join(branches, "\nUNION ALL\n")), row)
}
