package ir

// Aggregate gives a row for each group of input rows with equal keys: the keys, then the measures.
// NULLs are equal here, as are NaNs, and -0 and +0. Without keys it has one row, even over no input.
//
// With Sets it does so once for each set of key positions, with NULL for the keys that the set
// lacks, and adds a last bigint column in which bit i is set where key i is left out.
type Aggregate struct {
	nodeFacts
	Input    Node
	Keys     []Expr
	Measures []Measure
	Sets     [][]int
}

// Build seals the node.
func (n Aggregate) Build() *Aggregate {
	input := n.Input.Schema()
	schema := make(Schema, 0, len(n.Keys)+len(n.Measures)+1)
	d := newDigest("aggregate").exprs(n.Keys).int(int64(len(n.Measures))).int(int64(len(n.Sets)))
	traits := TraitsOf(n.Keys...)
	for _, k := range n.Keys {
		c := columnFor(k, input)
		c.NotNull = c.NotNull && len(n.Sets) == 0
		schema = append(schema, c)
	}
	for _, m := range n.Measures {
		schema = append(schema, Column{Type: m.Type, NotNull: m.Fn.Counts})
		d, traits = m.digest(d), traits|m.Fn.Traits|TraitsOf(m.Exprs()...)
	}
	for _, set := range n.Sets {
		d = d.ints(set)
	}
	if len(n.Sets) > 0 {
		schema = append(schema, Column{Name: "grouping", Type: Int64.Type(), NotNull: true})
	}
	n.nodeFacts = seal(d, schema, traits, n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Aggregate) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Aggregate) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Keys, c.Measures = mapAll(c.Keys, f), make([]Measure, len(n.Measures))
	for i, m := range n.Measures {
		c.Measures[i] = m.Map(f)
	}
	return c.Build()
}

// VectorAggregate returns PromQL's aggregation of a relation whose first columns are a vector's.
// The keys are named labels or one label set, then the instant. The result is a vector, except
// that its value has the measure's type.
func VectorAggregate(input Node, keys []Expr, m Measure) Node {
	groups := Aggregate{Input: input, Keys: keys, Measures: []Measure{m}}.Build()
	columns, last := groups.Schema(), len(keys)-1
	if keys[0].Type().Kind == Labels {
		return groups
	}
	pairs := make(map[string]Expr, last)
	for i, k := range keys[:last] {
		pairs[LabelNames(CallOf(k, LabelOf))[0]] = columns.Ref(i)
	}
	return Project{Input: groups, Exprs: []Expr{MakeLabels(pairs), columns.Ref(last), columns.Ref(last + 1)}}.Build()
}
