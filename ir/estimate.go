package ir

import "math"

// What is assumed where there are no statistics.
const (
	DefaultRows        = 1_000_000 // of a table
	DefaultSeries      = 1000      // of a metric
	DefaultLabelValues = 10
	defaultDistinct    = 100
	defaultSelectivity = 0.25
)

// Estimator guesses the sizes of relations from the tables' statistics, taking columns to be
// uniform and independent. A PromQL relation is counted at one instant. It is for one goroutine.
type Estimator struct{ known map[ID]Stats }

// NewEstimator returns an estimator.
func NewEstimator() *Estimator { return &Estimator{known: map[ID]Stats{}} }

// Rows estimates how many rows a node gives.
func (x *Estimator) Rows(n Node) float64 { return x.Stats(n).Rows }

// Stats estimates a node's rows, and each of its columns.
func (x *Estimator) Stats(n Node) Stats {
	s, ok := x.known[n.ID()]
	if !ok {
		s = x.estimate(n)
		s.Columns = append(make([]ColumnStats, 0, len(n.Schema())), s.Columns[:min(len(s.Columns), len(n.Schema()))]...)
		for len(s.Columns) < len(n.Schema()) {
			s.Columns = append(s.Columns, ColumnStats{Distinct: s.Rows})
		}
		s.Rows = min(s.Rows, 1e30)
		for i := range s.Columns {
			s.Columns[i].Distinct = max(1, min(s.Columns[i].Distinct, s.Rows))
		}
		x.known[n.ID()] = s
	}
	return s
}

func (x *Estimator) estimate(n Node) Stats {
	var in Stats
	if len(n.Inputs()) > 0 {
		in = x.Stats(n.Inputs()[0])
	}
	switch n := n.(type) {
	case *Scan:
		s := tableStats(n.Table).Filtered(n.Where)
		columns := make([]ColumnStats, len(n.Columns))
		for i, c := range n.Columns {
			columns[i] = s.Columns[c]
		}
		return Stats{s.Rows, columns}
	case *Values:
		return Stats{Rows: float64(len(n.Rows))}
	case *Filter:
		return in.Filtered(n.Predicate)
	case *Project:
		return Stats{in.Rows, in.columnsOf(n.Exprs)}
	case *Aggregate:
		return Stats{in.Groups(n.Keys) * float64(max(1, len(n.Sets))), in.columnsOf(n.Keys)}
	case *Join:
		return joined(n, in, x.Stats(n.Right))
	case *SetOp:
		for _, b := range n.Branches[1:] {
			if n.Kind == Union {
				in.Rows += x.Rows(b)
			}
		}
	case *Limit:
		if n.Count != NoLimit && n.CountFrom == nil {
			in.Rows = min(in.Rows, float64(n.Count)*in.Groups(n.Per))
		}
	case *Unnest:
		const itemsPerArray = 10
		in.Rows *= itemsPerArray
	case *Instants:
		return Stats{Rows: 1}
	case *Opaque, *ReadState:
		return Stats{Rows: DefaultLabelValues}
	case *WithGrid:
		const instants = 240
		return Stats{Rows: in.Rows * instants, Columns: append(in.Columns[:min(1, len(in.Columns)):min(1, len(in.Columns))], ColumnStats{Distinct: instants})}
	}
	return in
}

func tableStats(t *Table) Stats {
	s := Stats{Rows: t.Stats.Rows, Columns: make([]ColumnStats, len(t.Columns))}
	if t.Metric {
		return Stats{DefaultSeries, []ColumnStats{{Distinct: DefaultSeries}, {Distinct: 1}, {Distinct: DefaultSeries}}}
	}
	if s.Rows == 0 {
		s.Rows = DefaultRows
	}
	copy(s.Columns, t.Stats.Columns)
	for i := range s.Columns {
		if s.Columns[i].Distinct == 0 {
			s.Columns[i].Distinct = defaultDistinct
		}
	}
	return s
}

func (s Stats) columnsOf(exprs []Expr) []ColumnStats {
	columns := make([]ColumnStats, len(exprs))
	for i, e := range exprs {
		columns[i] = s.Of(e)
	}
	return columns
}

// Of estimates the values of an expression over rows with these statistics.
func (s Stats) Of(e Expr) ColumnStats {
	if r, ok := e.(*Ref); ok && r.Index < len(s.Columns) {
		return s.Columns[r.Index]
	}
	c, ok := e.(*Call)
	switch {
	case !ok || len(e.Columns()) == 0:
		return ColumnStats{Distinct: 1}
	case c.Fn == Cast:
		return s.Of(c.Args[0])
	case c.Fn == LabelOf:
		return ColumnStats{Distinct: min(DefaultLabelValues, s.Of(c.Args[0]).Distinct)}
	case c.typ.Kind == Bool:
		return ColumnStats{Distinct: 2}
	}
	distinct := 1.0
	for _, i := range e.Columns() {
		distinct *= s.Of(NewRef(i, Type{})).Distinct
	}
	if c.Fn == LabelsDrop {
		distinct /= math.Pow(DefaultLabelValues, float64(len(c.Args)-2)) // the name seldom tells series apart
	}
	return ColumnStats{Distinct: max(1, min(distinct, s.Rows))}
}

// Groups estimates how many different values some expressions take together.
func (s Stats) Groups(keys []Expr) float64 {
	groups := 1.0
	for _, k := range keys {
		groups *= max(1, s.Of(k).Distinct)
	}
	return max(1, min(groups, s.Rows))
}

// Filtered estimates the rows that meet a condition.
func (s Stats) Filtered(condition Expr) Stats {
	out := Stats{s.Rows, append([]ColumnStats{}, s.Columns...)}
	ranges := map[int]float64{} // two bounds on one column are not independent
	for _, c := range Conjuncts(condition) {
		share := s.Selectivity(c)
		call, _ := c.(*Call)
		if call == nil || len(c.Columns()) != 1 || c.Columns()[0] >= len(out.Columns) {
			out.Rows *= share
			continue
		}
		column := c.Columns()[0]
		if call.Fn == Lt || call.Fn == Le || call.Fn == Gt || call.Fn == Ge {
			if before, ok := ranges[column]; ok && before+share > 1 && s.Columns[column].Min != nil {
				share = (before + share - 1) / before
			}
			ranges[column] = share
		}
		out.Rows, out.Columns[column].Distinct = out.Rows*share, out.Columns[column].Distinct*share
	}
	out.Rows = max(out.Rows, min(s.Rows, 1))
	return out
}

// Selectivity estimates the share of rows that meet a condition.
func (s Stats) Selectivity(condition Expr) float64 {
	c, ok := condition.(*Call)
	if !ok {
		return map[bool]float64{true: 1, false: defaultSelectivity}[IsTrue(condition)]
	}
	switch c.Fn {
	case And:
		return s.Filtered(c).Rows / max(s.Rows, 1)
	case Or:
		missed := 1.0
		for _, a := range c.Args {
			missed *= 1 - s.Selectivity(a)
		}
		return 1 - missed
	case Not:
		return max(0.01, 1-s.Selectivity(c.Args[0]))
	case Eq, NotDistinct:
		return 1 / max(s.choices(c.Args[0]), s.choices(c.Args[1]))
	case Ne, Distinct:
		return 1 - 1/max(2, s.Of(c.Args[0]).Distinct, s.Of(c.Args[1]).Distinct)
	case In:
		return min(1, float64(len(c.Args)-1)/s.choices(c.Args[0]))
	case IsNull:
		return min(1, max(0.01, s.Of(c.Args[0]).Nulls/max(s.Rows, 1)))
	case IsNotNull:
		return 1
	case Like, ILike:
		return 0.1
	case Matches:
		if p, ok := c.Args[1].(*Param); ok && p.Name == AllValues {
			return 1
		}
	case Lt, Le, Gt, Ge:
		return s.rangeSelectivity(c)
	}
	return defaultSelectivity
}

// choices estimates among how many values a test picks. What is computed for a test, such as a prefix
// or a year, mostly has far fewer than its column.
func (s Stats) choices(e Expr) float64 {
	distinct := max(1, s.Of(e).Distinct)
	if c, ok := e.(*Call); ok && c.Fn != Cast {
		return min(distinct, defaultDistinct)
	}
	return distinct
}

func (s Stats) rangeSelectivity(c *Call) float64 {
	fn, subject, limit := c.Fn, c.Args[0], c.Args[1]
	if _, constant := ConstOf(subject); constant {
		fn, subject, limit = fn.Flipped, limit, subject
	}
	column := s.Of(subject)
	v, constant := ConstOf(limit)
	if !constant || column.Min == nil || column.Max == nil || v.Type.Kind == Text {
		return 1.0 / 3
	}
	below := (position(v) - position(*column.Min)) / (position(*column.Max) - position(*column.Min))
	if math.IsNaN(below) {
		return 1.0 / 3
	}
	if fn == Gt || fn == Ge {
		below = 1 - below
	}
	return min(1, max(0.0001, below))
}

// position places numbers and times on a line, so that a date compares with a timestamp.
func position(v Value) float64 {
	switch v.Type.Kind {
	case Float32, Float64:
		return v.Float
	case Decimal:
		f, _ := v.Unscaled().Float64()
		return f / math.Pow10(int(v.Type.Scale))
	case Date:
		return float64(v.Int) * 86400e6
	}
	return float64(v.Int)
}

func joined(n *Join, left, right Stats) Stats {
	both := Stats{left.Rows * right.Rows, append(append([]ColumnStats{}, left.Columns...), right.Columns...)}
	keys, rest := n.Keys()
	var leftKeys, rightKeys []Expr
	for _, k := range keys {
		leftKeys, rightKeys = append(leftKeys, k.Left), append(rightKeys, k.Right)
	}
	leftGroups, rightGroups := left.Groups(leftKeys), right.Groups(rightKeys)
	both.Rows = max(1, both.Rows/max(leftGroups, rightGroups))
	for _, k := range keys {
		l, leftIsColumn := k.Left.(*Ref)
		if r, ok := k.Right.(*Ref); ok && leftIsColumn && n.Kind == InnerJoin { // only the values of both are left
			a, b := &both.Columns[l.Index], &both.Columns[len(left.Columns)+r.Index]
			a.Distinct = min(a.Distinct, b.Distinct)
			b.Distinct = a.Distinct
		}
	}
	both = both.Filtered(AllOf(rest...))
	matched := min(1, rightGroups/leftGroups, both.Rows/max(left.Rows, 1))
	switch n.Kind {
	case LeftJoin:
		both.Rows = max(both.Rows, left.Rows)
	case FullJoin:
		both.Rows = max(both.Rows, left.Rows, right.Rows)
	case SemiJoin:
		return Stats{left.Rows * matched, left.Columns}
	case AntiJoin:
		return Stats{left.Rows * max(0.1, 1-matched), left.Columns}
	case MarkJoin:
		return left
	case SingleJoin:
		both.Rows = left.Rows
	case InnerJoin, MatchJoin:
	}
	return both
}
