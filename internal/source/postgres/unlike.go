package postgres

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/ir"
)

// Likeness says whether asapd answers a query as the server would.
type Likeness struct {
	// Unlike is why it might not, or "".
	Unlike string
	// Collated says that it does only through [Server.Collate].
	Collated bool
}

// UnlikeAlone returns why asapd might answer otherwise without [Server.Collate], or "".
func (l Likeness) UnlikeAlone() string {
	if l.Unlike == "" && l.Collated {
		return ordersText
	}
	return l.Unlike
}

// Compare takes a query with its plan as it was lowered. Tables returns the server's table of a name, or nil.
func (s *Server) Compare(text string, plan ir.Node, tables func(name string) *Table) Likeness {
	c := &comparison{tables: tables, bytewise: true, usual: true, columns: map[ir.ID][]understanding{}}
	ir.Walk(plan, func(n ir.Node) {
		if scan, isScan := n.(*ir.Scan); isScan {
			c.readTable(scan.Table.Name)
		}
	})
	if c.why == "" {
		ir.Walk(plan, c.visit)
	}
	if slices.Contains(c.columns[plan.ID()], unknown) {
		c.differs(unknownType)
	}
	if c.why != "" {
		return Likeness{Unlike: c.why}
	}
	return Likeness{Unlike: whyTextDiffers(text, s.knownOverloads().names), Collated: c.collated}
}

const (
	unknownType = "it reads a column whose type asapd does not have"
	ordersText  = "it orders texts, and their collation is not C"
	comparesDoc = "it compares JSON"
)

// comparison follows the columns of a plan, to find where asapd's meaning may not be PostgreSQL's.
type comparison struct {
	tables   func(string) *Table
	bytewise bool // all texts are ordered by their bytes
	usual    bool // all have the collation of the database
	collated bool // a sort needs that
	columns  map[ir.ID][]understanding
	why      string
}

func (c *comparison) differs(why string) { c.why = cmp.Or(c.why, why) }

func (c *comparison) readTable(name string) {
	if t := c.tables(name); t != nil {
		c.bytewise = c.bytewise && t.isBytewise()
		c.usual = c.usual && !slices.ContainsFunc(t.relation.columns, func(c column) bool { return !c.Usual })
		c.differs(t.relation.whyHidden())
	} else if pgcatalog.Columns(name) != nil {
		c.differs("it reads the catalog")
	}
}

// visit checks a node, and notes how much is understood of each of its columns.
func (c *comparison) visit(node ir.Node) {
	var in []understanding
	for _, input := range node.Inputs() {
		in = append(in, c.columns[input.ID()]...)
	}
	var out []understanding
	switch n := node.(type) {
	case *ir.Scan:
		out = c.scanned(n)
	case *ir.Project:
		for _, e := range n.Exprs {
			out = append(out, c.passed(e, in))
		}
	case *ir.Aggregate:
		for _, key := range n.Keys {
			out = append(out, c.grouped(key, in))
		}
		for _, m := range n.Measures {
			c.measured(m, in)
		}
	case *ir.SetOp:
		for _, e := range n.Schema().Refs() {
			c.differsIf(!n.All && e.Type().Kind == ir.JSON, comparesDoc)
		}
		c.differsIf(slices.ContainsFunc(in, func(u understanding) bool { return u != whole }), unknownType)
	case *ir.Join:
		c.computedAll(ir.ExprsOf(n), in)
		out = in
		if !n.Kind.GivesRight() {
			out = c.columns[n.Left.ID()]
		}
	case *ir.Filter:
		c.computed(n.Predicate, in)
		out = in
	case *ir.Sort, *ir.Limit, *ir.Window:
		c.ordering(n, in)
		out = in
	case *ir.Values:
	default:
		c.differs("it has an operator that asapd leaves to PostgreSQL")
	}
	c.columns[node.ID()] = append(slices.Clone(out), make([]understanding, len(node.Schema())-len(out))...)
}

func (c *comparison) differsIf(condition bool, why string) {
	if condition {
		c.differs(why)
	}
}

func (c *comparison) scanned(n *ir.Scan) (out []understanding) {
	all := make([]understanding, len(n.Table.Columns))
	if t := c.tables(n.Table.Name); t != nil && len(t.relation.columns) == len(all) {
		for i := range all {
			all[i] = t.understands(i)
		}
	}
	c.computed(n.Where, all)
	for _, i := range n.Columns {
		out = append(out, all[i])
	}
	return out
}

func (c *comparison) ordering(node ir.Node, in []understanding) {
	var order []ir.SortKey
	var partition []ir.Expr
	switch n := node.(type) {
	case *ir.Sort:
		order = n.Keys
	case *ir.Limit:
		order, partition = n.Order, n.Per
	case *ir.Window:
		order, partition = n.Order, n.Partition
		for _, call := range n.Calls {
			c.measured(call.Measure, in)
		}
	}
	for _, key := range order {
		c.computed(key.Expr, in)
		_, inWindow := node.(*ir.Window)
		if why := whyOrderDiffers(key.Expr.Type(), c.bytewise); why == ordersText && c.usual && !inWindow {
			c.collated = true
		} else {
			c.differs(why)
		}
	}
	for _, key := range partition {
		c.grouped(key, in)
	}
}

// passed checks an expression whose values are only handed on.
func (c *comparison) passed(e ir.Expr, in []understanding) understanding {
	if ref, isColumn := e.(*ir.Ref); isColumn {
		return in[ref.Index]
	}
	c.computed(e, in)
	return whole
}

// grouped checks an expression whose values are only told apart.
func (c *comparison) grouped(e ir.Expr, in []understanding) understanding {
	how := c.passed(e, in)
	c.differsIf(how == unknown, unknownType)
	c.differsIf(e.Type().Kind == ir.JSON, comparesDoc)
	return how
}

func (c *comparison) measured(m ir.Measure, in []understanding) {
	c.differs(whyMeasureDiffers(m, c.bytewise))
	c.differsIf(m.Type.Kind == ir.Array, "it has an array")
	if m.Fn != ir.Count {
		c.computedAll(m.Exprs(), in)
		return
	}
	c.computed(m.Filter, in)
	for _, arg := range m.Args {
		c.grouped(arg, in)
	}
}

func (c *comparison) computedAll(exprs []ir.Expr, in []understanding) {
	for _, e := range exprs {
		c.computed(e, in)
	}
}

// computed checks an expression, which may be nil, whose values are worked with.
func (c *comparison) computed(e ir.Expr, in []understanding) {
	ir.Replace(e, func(e ir.Expr) ir.Expr {
		c.differsIf(e.Type().Kind == ir.Array, "it has an array")
		switch e := e.(type) {
		case *ir.Ref:
			c.differsIf(in[e.Index] == unknown, unknownType)
			c.differsIf(in[e.Index] != whole, "it orders or computes with an enum, a uuid or an inet, which asapd only tells apart")
		case *ir.Call:
			if onlyIdentifies(e, in) {
				return e
			}
			c.differs(whyCallDiffers(e, c.bytewise))
		}
		return nil
	})
}

var canonicalUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// onlyIdentifies reports whether a call asks of an enum, a UUID or an inet no more than which value it is.
func onlyIdentifies(call *ir.Call, in []understanding) bool {
	if !slices.Contains([]*ir.Function{ir.Eq, ir.Ne, ir.In, ir.IsNull, ir.IsNotNull}, call.Fn) {
		return false
	}
	first, isColumn := call.Args[0].(*ir.Ref)
	if !isColumn || in[first.Index] == whole || in[first.Index] == unknown {
		return false
	}
	return !slices.ContainsFunc(call.Args[1:], func(other ir.Expr) bool {
		if ref, isColumn := other.(*ir.Ref); isColumn {
			return in[ref.Index] != in[first.Index]
		}
		v, constant := ir.ConstOf(other)
		return !constant || in[first.Index] != asLabel && !canonicalUUID.MatchString(v.Text)
	})
}

func whyOrderDiffers(t ir.Type, bytewise bool) string {
	switch {
	case t.Kind == ir.JSON:
		return comparesDoc
	case t.Kind == ir.Text && !bytewise:
		return ordersText
	}
	return ""
}

func whyCallDiffers(call *ir.Call, bytewise bool) string {
	switch call.Fn {
	case ir.Lt, ir.Le, ir.Gt, ir.Ge, ir.Greatest, ir.Least:
		return whyOrderDiffers(call.Args[0].Type(), bytewise)
	case ir.Eq, ir.Ne, ir.Distinct, ir.NotDistinct, ir.In, ir.NullIf:
		return whyOrderDiffers(call.Args[0].Type(), true)
	}
	return ""
}

func whyMeasureDiffers(m ir.Measure, bytewise bool) (why string) {
	if m.Fn == ir.Sum && m.Type.Kind == ir.Float32 {
		return "PostgreSQL rounds a sum of reals at each row"
	}
	for _, key := range m.Order {
		why = cmp.Or(why, whyOrderDiffers(key.Expr.Type(), bytewise))
	}
	if slices.Contains([]*ir.AggregateFunction{ir.Min, ir.Max, ir.PercentileDisc, ir.Mode}, m.Fn) {
		why = cmp.Or(why, whyOrderDiffers(m.Args[0].Type(), bytewise))
	}
	return why
}

// Reads reports whether a plan reads any of the server's tables, and any that the server lacks.
func Reads(plan ir.Node, tables func(name string) *Table) (theirs, others bool) {
	ir.Walk(plan, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		switch {
		case isScan && !scan.Table.Metric && tables(scan.Table.Name) != nil:
			theirs = true
		case isScan && pgcatalog.Columns(scan.Table.Name) == nil, n.Traits().Has(ir.OnGrid):
			others = true
		}
	})
	return theirs, others
}

// Catalog is one that has the server's tables among its own. It tells the planner which queries are the server's to answer.
type Catalog struct {
	ir.Catalog
	Server *Server
	Tables func(name string) *Table
}

// Forwards reports whether the server could answer a query, and if asapd may not, why. Only a sidecar collates.
func (c Catalog) Forwards(text string, plan ir.Node, sidecar bool) (forwards bool, why string) {
	theirs, others := Reads(plan, c.Tables)
	if others && !theirs {
		return false, ""
	}
	likeness := c.Server.Compare(text, plan, c.Tables)
	if sidecar && !others {
		return true, likeness.Unlike
	}
	return !others, likeness.UnlikeAlone()
}
