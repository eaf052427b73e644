package ir

// FrameUnit says what a frame's offsets count.
type FrameUnit uint8

// The units. The zero Frame is SQL's default: RANGE from the partition's start to the current row.
const (
	Range FrameUnit = iota
	Rows
	Groups
)

// BoundKind says where one end of a frame lies.
type BoundKind uint8

// The kinds of bound. DefaultBound is UNBOUNDED PRECEDING as a start, and CURRENT ROW as an end.
const (
	DefaultBound BoundKind = iota
	Preceding
	CurrentRow
	Following
	UnboundedFollowing
)

// Bound is one end of a frame.
type Bound struct {
	Kind BoundKind
	// Offset is set for Preceding and Following, and is not negative: a bigint for Rows and Groups;
	// for Range, of the one order key's type, or an interval if that is a timestamp.
	Offset Value
}

// Exclusion names the rows that are taken out of a frame.
type Exclusion uint8

// The exclusions.
const (
	ExcludeNothing Exclusion = iota
	ExcludeCurrentRow
	ExcludeGroup
	ExcludeTies
)

// Frame is the rows of a partition that a window function sees from one row.
type Frame struct {
	Unit       FrameUnit
	Start, End Bound
	Exclude    Exclusion
	Zone       string // whose calendar counts the days and months of a Range; empty for UTC
}

// WindowCall is one result column of a window.
type WindowCall struct {
	Measure
	Frame Frame
}

// Window gives each input row, in any order, followed by the calls over its partition.
type Window struct {
	nodeFacts
	Input     Node
	Partition []Expr
	Order     []SortKey
	Calls     []WindowCall
}

// Build seals the node.
func (n Window) Build() *Window {
	schema := append(Schema{}, n.Input.Schema()...)
	d := newDigest("window").exprs(n.Partition).order(n.Order).int(int64(len(n.Calls)))
	traits := TraitsOf(n.Partition...) | orderTraits(n.Order)
	for _, c := range n.Calls {
		schema = append(schema, Column{Type: c.Type, NotNull: c.Fn.Counts})
		d = append(c.digest(d), byte(c.Frame.Unit), byte(c.Frame.Start.Kind), byte(c.Frame.End.Kind), byte(c.Frame.Exclude)).
			value(c.Frame.Start.Offset).value(c.Frame.End.Offset).text(c.Frame.Zone)
		traits |= c.Fn.Traits | TraitsOf(c.Exprs()...)
	}
	n.nodeFacts = seal(d, schema, traits, n.Input)
	return &n
}

// WithInputs implements [Node].
func (n *Window) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *Window) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Partition, c.Order, c.Calls = mapAll(c.Partition, f), mapOrder(c.Order, f), make([]WindowCall, len(n.Calls))
	for i, call := range n.Calls {
		c.Calls[i] = WindowCall{call.Map(f), call.Frame}
	}
	return c.Build()
}
