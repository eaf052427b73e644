package ir

import "slices"

// Unnest gives each input row once for each position of its longest array, in order. The row is followed
// by each array's item there, or NULL past its end, and by the position, which counts from 1.
type Unnest struct {
	nodeFacts
	Input  Node
	Arrays []Expr
	Outer  bool // a row whose arrays hold nothing is given once, followed by NULLs
}

// Build seals the node.
func (n Unnest) Build() *Unnest {
	schema := slices.Clone(n.Input.Schema())
	for _, a := range n.Arrays {
		schema = append(schema, Column{Type: a.Type().Element.Type()})
	}
	schema = append(schema, Column{Type: Int64.Type(), NotNull: !n.Outer})
	n.nodeFacts = seal(newDigest("unnest").exprs(n.Arrays).bool(n.Outer), schema, TraitsOf(n.Arrays...), n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Unnest) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Unnest) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Arrays = mapAll(c.Arrays, f)
	return c.Build()
}
