package ir

// Scan reads a table.
type Scan struct {
	nodeFacts
	Table   *Table
	Columns []int // the table's columns that it gives, in this order; may be none
	Where   Expr  // over the table's columns, not the chosen ones; only rows for which it is true; may be nil
}

// ScanAll returns the scan of all of a table.
func ScanAll(t *Table) *Scan {
	columns := make([]int, len(t.Columns))
	for i := range columns {
		columns[i] = i
	}
	return Scan{Table: t, Columns: columns}.Build()
}

// Build seals the node.
func (n Scan) Build() *Scan {
	n.Where = orNil(n.Where)
	schema := make(Schema, len(n.Columns))
	d := newDigest("scan").text(n.Table.Name).bool(n.Table.Metric).ints(n.Columns).expr(n.Where)
	for i, c := range n.Columns {
		schema[i] = n.Table.Columns[c]
		d = d.typ(schema[i].Type)
	}
	n.nodeFacts = seal(d, schema, TraitsOf(n.Where))
	return &n
}

// WithInputs implements [Node].
func (n *Scan) WithInputs(...Node) Node { return n }

// MapExprs implements [Node].
func (n *Scan) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Where = mapOptional(c.Where, f)
	return c.Build()
}

// Values is a list of constant rows. It may have no rows, or no columns.
type Values struct {
	nodeFacts
	Types []Type
	Rows  [][]Value
}

// Empty returns the relation with a schema's types and no rows.
func Empty(schema Schema) *Values {
	types := make([]Type, len(schema))
	for i, c := range schema {
		types[i] = c.Type
	}
	return Values{Types: types}.Build()
}

// Build seals the node.
func (n Values) Build() *Values {
	schema := make(Schema, len(n.Types))
	d := newDigest("values").int(int64(len(n.Types))).int(int64(len(n.Rows)))
	for i, t := range n.Types {
		schema[i] = Column{Type: t, NotNull: true}
		d = d.typ(t)
		for _, row := range n.Rows {
			schema[i].NotNull = schema[i].NotNull && !row[i].Null
			d = d.value(row[i])
		}
	}
	n.nodeFacts = seal(d, schema, 0)
	return &n
}

// WithInputs implements [Node].
func (n *Values) WithInputs(...Node) Node { return n }

// MapExprs implements [Node].
func (n *Values) MapExprs(func(Expr) Expr) Node { return n }

// ReadState gives the contents of a state.
type ReadState struct {
	nodeFacts
	State   string // its id in the plan
	Columns Schema
	Gridded bool // it holds a PromQL relation, and gives the instants of the grid
}

// Build seals the node.
func (n ReadState) Build() *ReadState {
	var traits Traits
	if n.Gridded {
		traits = OnGrid
	}
	n.nodeFacts = seal(newDigest("state").text(n.State), n.Columns, traits)
	return &n
}

// WithInputs implements [Node].
func (n *ReadState) WithInputs(...Node) Node { return n }

// MapExprs implements [Node].
func (n *ReadState) MapExprs(func(Expr) Expr) Node { return n }
