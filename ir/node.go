package ir

import "slices"

// Node is a relational operator.
type Node interface {
	ID() ID
	Schema() Schema
	// Traits are those of the node, its expressions and everything below it.
	Traits() Traits
	// OwnTraits are those of the node and its expressions alone.
	OwnTraits() Traits
	Inputs() []Node
	// WithInputs returns the same operator over other inputs.
	WithInputs(inputs ...Node) Node
	// MapExprs returns the same operator with f applied to each of its own expressions. f never sees nil.
	MapExprs(f func(Expr) Expr) Node
}

type nodeFacts struct {
	id          ID
	schema      Schema
	traits, own Traits
	inputs      []Node
}

func (n *nodeFacts) ID() ID            { return n.id }
func (n *nodeFacts) Schema() Schema    { return n.schema }
func (n *nodeFacts) Traits() Traits    { return n.traits }
func (n *nodeFacts) OwnTraits() Traits { return n.own }
func (n *nodeFacts) Inputs() []Node    { return n.inputs }

func seal(d digest, schema Schema, own Traits, inputs ...Node) nodeFacts {
	traits := own
	for _, in := range inputs {
		d = d.id(in.ID())
		traits |= in.Traits()
	}
	return nodeFacts{id: d.sum(), schema: schema, traits: traits, own: own, inputs: inputs}
}

// ExprsOf returns a node's own expressions.
func ExprsOf(n Node) []Expr {
	var all []Expr
	n.MapExprs(collect(&all))
	return all
}

// ExprInput returns the columns that a node's own expressions refer to.
func ExprInput(n Node) Schema {
	switch n := n.(type) {
	case *Scan:
		return n.Table.Columns
	case *Join:
		return append(append(Schema{}, n.Left.Schema()...), n.Right.Schema()...)
	}
	if inputs := n.Inputs(); len(inputs) > 0 {
		return inputs[0].Schema()
	}
	return nil
}

// Walk calls visit once for each distinct node under root, inputs before their consumers.
func Walk(root Node, visit func(Node)) {
	seen := map[ID]bool{}
	var walk func(n Node)
	walk = func(n Node) {
		if seen[n.ID()] {
			return
		}
		seen[n.ID()] = true
		for _, in := range n.Inputs() {
			walk(in)
		}
		visit(n)
	}
	walk(root)
}

// Consumers counts, for each node under root, the input slots that name it.
func Consumers(root Node) map[ID]int {
	counts := map[ID]int{}
	Walk(root, func(n Node) {
		for _, in := range n.Inputs() {
			counts[in.ID()]++
		}
	})
	return counts
}

// MapInputs returns n over f of each input, which is n itself if f changes none.
func MapInputs(n Node, f func(Node) Node) Node {
	inputs, changed := make([]Node, len(n.Inputs())), false
	for i, in := range n.Inputs() {
		inputs[i] = f(in)
		changed = changed || inputs[i].ID() != in.ID()
	}
	if !changed {
		return n
	}
	return n.WithInputs(inputs...)
}

// Transform rebuilds a plan from the leaves up, calling f once for each distinct node, after its
// inputs have been replaced. f must keep the node's column types.
func Transform(root Node, f func(Node) Node) Node {
	done := map[ID]Node{}
	var transform func(n Node) Node
	transform = func(n Node) Node {
		out, ok := done[n.ID()]
		if !ok {
			out = f(MapInputs(n, transform))
			done[n.ID()] = out
		}
		return out
	}
	return transform(root)
}

func collect(into *[]Expr) func(Expr) Expr {
	return func(e Expr) Expr {
		*into = append(*into, e)
		return e
	}
}

func mapAll(exprs []Expr, f func(Expr) Expr) []Expr {
	out, changed := mapExprs(exprs, f)
	if !changed {
		return slices.Clone(out) // the caller may change it
	}
	return out
}

func mapOptional(e Expr, f func(Expr) Expr) Expr {
	if e == nil {
		return nil
	}
	return f(e)
}

func mapOrder(keys []SortKey, f func(Expr) Expr) []SortKey {
	var out []SortKey
	for _, k := range keys {
		k.Expr = f(k.Expr)
		out = append(out, k)
	}
	return out
}

func orderTraits(keys []SortKey) Traits {
	var t Traits
	for _, k := range keys {
		t |= k.Expr.Traits()
	}
	return t
}

// columnFor describes the column that e computes.
func columnFor(e Expr, input Schema) Column {
	if r, ok := e.(*Ref); ok && r.Index < len(input) {
		return Column{Name: input[r.Index].Name, Type: r.Type(), NotNull: input[r.Index].NotNull}
	}
	return Column{Type: e.Type(), NotNull: NotNull(e, input)}
}

// orNil turns a condition that is always true into none, so that the two have one ID.
func orNil(condition Expr) Expr {
	if IsTrue(condition) {
		return nil
	}
	return condition
}
