package ir

import "strconv"

// Filter keeps the rows for which a predicate is true, in their order.
type Filter struct {
	nodeFacts
	Input     Node
	Predicate Expr
}

// Where returns the rows of input that meet all the conditions: input itself, if there are none.
func Where(input Node, conditions ...Expr) Node {
	predicate := AllOf(conditions...)
	if IsTrue(predicate) {
		return input
	}
	return Filter{Input: input, Predicate: predicate}.Build()
}

// Build seals the node.
func (n Filter) Build() *Filter {
	n.nodeFacts = seal(newDigest("filter").expr(n.Predicate), n.Input.Schema(), n.Predicate.Traits(), n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Filter) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Filter) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Predicate = f(c.Predicate)
	return c.Build()
}

// Project computes new columns from each row, in the rows' order. It evaluates every one of
// them, read or not. It may have none.
type Project struct {
	nodeFacts
	Input Node
	Exprs []Expr
	// Margin, if set, says that the calls among Exprs are verdicts: the plan above has the true rows as long
	// as the one column that they read is within this relative error. Where that is a matter of chance, the
	// plan heeds them only if there are at most [MaxVerdicts] rows.
	Margin float64
}

// MaxVerdicts is how many estimates that may miss their bound a plan relies on at once.
const MaxVerdicts = 1000

// Select returns the expressions over input: input itself, if they are just its columns.
func Select(input Node, exprs ...Expr) Node {
	identity := len(exprs) == len(input.Schema())
	for i, e := range exprs {
		r, ok := e.(*Ref)
		identity = identity && ok && r.Index == i
	}
	if identity {
		return input
	}
	return Project{Input: input, Exprs: exprs}.Build()
}

// Build seals the node.
func (n Project) Build() *Project {
	schema := make(Schema, len(n.Exprs))
	for i, e := range n.Exprs {
		schema[i] = columnFor(e, n.Input.Schema())
	}
	n.nodeFacts = seal(newDigest(n.kind()).exprs(n.Exprs), schema, TraitsOf(n.Exprs...), n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Project) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Project) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Exprs = mapAll(c.Exprs, f)
	return c.Build()
}

func (n *Project) kind() string {
	if n.Margin == 0 {
		return "project"
	}
	return "judge " + strconv.FormatFloat(n.Margin, 'g', -1, 64)
}

// SortKey is one level of an order. Values compare as in [Value.Compare].
type SortKey struct {
	Expr       Expr
	Descending bool
	NullsFirst bool
}

// Sort orders its input. The order lasts through the filters, projections and limits above it.
//
// In a PromQL relation it orders each instant's series, and NaN goes last in both directions.
type Sort struct {
	nodeFacts
	Input Node
	Keys  []SortKey
}

// Build seals the node.
func (n Sort) Build() *Sort {
	n.nodeFacts = seal(newDigest("sort").order(n.Keys), n.Input.Schema(), orderTraits(n.Keys), n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Sort) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Sort) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Keys = mapOrder(c.Keys, f)
	return c.Build()
}

// NoLimit is the Count of a Limit that only skips.
const NoLimit = -1

// Limit skips Offset rows and keeps the next Count. With Order it sorts first, which makes it a
// top-n; with Per it does all that within each group, and the groups come in any order.
type Limit struct {
	nodeFacts
	Input         Node
	Count, Offset int64
	Order         []SortKey
	Per           []Expr

	// NaNLast ranks NaN below every number in both directions, as topk and bottomk do.
	NaNLast bool
	// CountFrom replaces Count where topk's k is computed: a double, the same in a group's rows.
	CountFrom Expr
}

// Build seals the node.
func (n Limit) Build() *Limit {
	d := newDigest("limit").int(n.Count).int(n.Offset).order(n.Order).exprs(n.Per).bool(n.NaNLast).expr(n.CountFrom)
	traits := orderTraits(n.Order) | TraitsOf(n.Per...)
	if n.CountFrom != nil {
		traits |= Raises | n.CountFrom.Traits()
	}
	n.nodeFacts = seal(d, n.Input.Schema(), traits, n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Limit) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Limit) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Order, c.Per, c.CountFrom = mapOrder(c.Order, f), mapAll(c.Per, f), mapOptional(c.CountFrom, f)
	return c.Build()
}

// Unique passes its input on, and fails if two rows have the same keys.
type Unique struct {
	nodeFacts
	Input   Node
	Keys    []Expr
	Message string // the error
}

// Build seals the node.
func (n Unique) Build() *Unique {
	n.nodeFacts = seal(newDigest("unique").exprs(n.Keys).text(n.Message), n.Input.Schema(), Raises|TraitsOf(n.Keys...), n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Unique) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Unique) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Keys = mapAll(c.Keys, f)
	return c.Build()
}
