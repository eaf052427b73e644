package ir

// JoinKind says what a join makes of the pairs of rows that meet its condition.
type JoinKind uint8

// The kinds of join. A right join is a left join with its sides swapped.
const (
	InnerJoin  JoinKind = iota // each pair: the left columns, then the right
	LeftJoin                   // also each left row without a partner, with NULLs on the right
	FullJoin                   // also each right row without one
	SemiJoin                   // each left row that has a partner, once; left columns only
	AntiJoin                   // each left row that has none; left columns only
	MarkJoin                   // each left row once, and a boolean: see Join.Test
	SingleJoin                 // a left join that fails if a left row has two partners: a scalar subquery
	// MatchJoin is PromQL's vector matching where it may find duplicates: an inner join that fails
	// if two right rows have the same keys at an instant at which the left has any row.
	MatchJoin
)

func (k JoinKind) String() string {
	return [...]string{"inner", "left", "full", "semi", "anti", "mark", "single", "match"}[k]
}

// GivesRight reports whether the join's rows hold the right side's columns.
func (k JoinKind) GivesRight() bool { return k != SemiJoin && k != AntiJoin && k != MarkJoin }

// Join pairs the rows of two inputs. Its expressions see the left columns, then the right.
type Join struct {
	nodeFacts
	Kind        JoinKind
	Left, Right Node
	On          Expr // nil pairs everything; its conjuncts run as a filter's do
	// Test makes a MarkJoin's boolean the OR of Test over the row's partners, as in x IN (...): true
	// if any is true, else NULL if any is NULL, else false. Without it, the boolean is EXISTS.
	Test Expr
	// BuildLeft makes the engine hold the left side in memory and stream the right, instead of the
	// reverse. It does not change the rows.
	BuildLeft bool
}

// Build seals the node.
func (n Join) Build() *Join {
	n.On = orNil(n.On)
	schema := append(Schema{}, n.Left.Schema()...)
	width := len(schema)
	switch {
	case n.Kind.GivesRight():
		schema = append(schema, n.Right.Schema()...)
	case n.Kind == MarkJoin:
		schema = append(schema, Column{Name: "mark", Type: Bool.Type(), NotNull: n.Test == nil})
	}
	for i := range schema {
		if n.Kind == FullJoin || i >= width && (n.Kind == LeftJoin || n.Kind == SingleJoin) {
			schema[i].NotNull = false
		}
	}
	traits := TraitsOf(n.On, n.Test)
	if n.Kind == SingleJoin || n.Kind == MatchJoin {
		traits |= Raises
	}
	n.nodeFacts = seal(newDigest("join").int(int64(n.Kind)).expr(n.On).expr(n.Test).bool(n.BuildLeft), schema, traits, n.Left, n.Right)
	return &n
}

// WithInputs implements [Node].
func (n *Join) WithInputs(inputs ...Node) Node {
	c := *n
	c.Left, c.Right = inputs[0], inputs[1]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Join) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.On, c.Test = mapOptional(c.On, f), mapOptional(c.Test, f)
	return c.Build()
}

// JoinKey is an equality between the two sides of a join, each over its own side's columns.
type JoinKey struct {
	Left, Right Expr
	NullsEqual  bool // IS NOT DISTINCT FROM, rather than =
}

// Keys splits the join's condition into the equalities that can be hashed, and the other conjuncts.
// Hashing evaluates a key on every row, so an equality that can raise is a key only when no other
// conjunct could have guarded it.
func (n *Join) Keys() (keys []JoinKey, rest []Expr) {
	width, end := len(n.Left.Schema()), len(n.Left.Schema())+len(n.Right.Schema())
	conjuncts := Conjuncts(n.On)
	for _, e := range conjuncts {
		c, ok := e.(*Call)
		if ok && (c.Fn == Eq || c.Fn == NotDistinct) && !c.traits.Has(Volatile) && (!c.traits.Has(Raises) || len(conjuncts) == 1) {
			l, r := c.Args[0], c.Args[1]
			if !l.Columns().Within(0, width) || !r.Columns().Within(width, end) {
				l, r = r, l
			}
			if len(c.columns) > 0 && l.Columns().Within(0, width) && r.Columns().Within(width, end) {
				keys = append(keys, JoinKey{l, Shift(r, -width), c.Fn == NotDistinct})
				continue
			}
		}
		rest = append(rest, e)
	}
	return keys, rest
}

// SetKind names a set operation.
type SetKind uint8

// The set operations.
const (
	Union SetKind = iota
	Intersect
	Except
)

func (k SetKind) String() string { return [...]string{"Union", "Intersect", "Except"}[k] }

// SetOp combines inputs whose columns have the same types, position by position. NULLs are equal.
// A union has two branches or more; the others have two.
type SetOp struct {
	nodeFacts
	Kind     SetKind
	All      bool // duplicates count
	Branches []Node
}

// Build seals the node.
func (n SetOp) Build() *SetOp {
	schema := append(Schema{}, n.Branches[0].Schema()...)
	for _, b := range n.Branches[1:] {
		for i, c := range b.Schema()[:min(len(schema), len(b.Schema()))] {
			schema[i].NotNull = schema[i].NotNull && c.NotNull
		}
	}
	n.nodeFacts = seal(newDigest("setop").int(int64(n.Kind)).bool(n.All), schema, 0, n.Branches...)
	return &n
}

// WithInputs implements [Node].
func (n *SetOp) WithInputs(inputs ...Node) Node {
	c := *n
	c.Branches = inputs
	return c.Build()
}

// MapExprs implements [Node].
func (n *SetOp) MapExprs(func(Expr) Expr) Node { return n }
