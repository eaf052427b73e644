package sql

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// maxSpelling bounds the text, which repeats whatever the plan shares.
const maxSpelling = 1 << 17

// Spell returns SQL for a plan of scans, filters, projections, aggregates, inner and outer joins and
// set operations. The text keeps every cast, but SQL infers some types anew, so a caller that needs
// the very same plan back lowers the text and compares.
func Spell(root ir.Node) (string, error) {
	s := &speller{}
	text := s.relation(root).query()
	return text, s.err
}

type speller struct {
	aliases int
	err     error
}

func (s *speller) refuse(what string) string {
	if s.err == nil {
		s.err = fmt.Errorf("%s cannot be written as SQL", what)
	}
	return ""
}

func (s *speller) bounded(text string) string {
	if len(text) > maxSpelling {
		return s.refuse("a plan this large")
	}
	return text
}

// clauses are one SELECT, to which more may be added while it stays plain.
type clauses struct {
	columns              []string
	from, where, groupBy string
	closed               bool // it aggregates, or computes something that must be computed once, and for every row
}

func (c clauses) query() string {
	return "SELECT " + strings.Join(c.columns, ", ") + " FROM " + c.from + c.where + c.groupBy
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// nested returns a query as a table whose columns have names of their own.
func (s *speller) nested(query string, width int) clauses {
	s.aliases++
	alias := "t" + strconv.Itoa(s.aliases)
	c, names := clauses{}, make([]string, width)
	for i := range names {
		names[i] = "c" + strconv.Itoa(i+1)
		c.columns = append(c.columns, alias+"."+names[i])
	}
	if c.from = "(" + s.bounded(query) + ") AS " + alias; width > 0 {
		c.from += " (" + strings.Join(names, ", ") + ")"
	}
	return c
}

func (s *speller) open(n ir.Node) clauses {
	c := s.relation(n)
	if c.closed {
		return s.nested(c.query(), len(c.columns))
	}
	return c
}

func (s *speller) scan(n *ir.Scan, qualified bool) clauses {
	c, all, prefix := clauses{from: quoteName(n.Table.Name)}, make([]string, len(n.Table.Columns)), ""
	if n.Table.Metric {
		s.refuse("a metric's scan")
	}
	if qualified {
		s.aliases++
		alias := "t" + strconv.Itoa(s.aliases)
		c.from, prefix = c.from+" AS "+alias, alias+"."
	}
	for i, column := range n.Table.Columns {
		all[i] = prefix + quoteName(column.Name)
	}
	for _, i := range n.Columns {
		c.columns = append(c.columns, all[i])
	}
	if n.Where != nil {
		c.where = " WHERE " + s.bare(n.Where, all)
	}
	return c
}

func (s *speller) relation(n ir.Node) (c clauses) {
	if s.err != nil {
		return clauses{columns: make([]string, len(n.Schema()))}
	}
	switch n := n.(type) {
	case *ir.Scan:
		return s.scan(n, false)
	case *ir.Filter:
		if c = s.open(n.Input); c.where != "" {
			c = s.nested(c.query(), len(c.columns))
		}
		c.where = " WHERE " + s.bare(n.Predicate, c.columns)
	case *ir.Project:
		c = s.open(n.Input)
		c.columns, c.closed = s.exprs(n.Exprs, c.columns), true
	case *ir.Aggregate:
		return s.aggregate(n)
	case *ir.Join:
		return s.join(n)
	case *ir.SetOp:
		branches, operator := make([]string, len(n.Branches)), " "+strings.ToUpper(n.Kind.String())+" "
		for i, b := range n.Branches {
			branches[i] = "(" + s.relation(b).query() + ")"
		}
		if n.All {
			operator += "ALL "
		}
		return s.nested(strings.Join(branches, operator), len(n.Schema()))
	default:
		s.refuse(strings.TrimPrefix(fmt.Sprintf("%T", n), "*ir."))
		c.columns = make([]string, len(n.Schema()))
	}
	return c
}

func (s *speller) join(n *ir.Join) clauses {
	side := func(n ir.Node) clauses {
		if scan, ok := n.(*ir.Scan); ok && scan.Where == nil {
			return s.scan(scan, true)
		}
		return s.nested(s.relation(n).query(), len(n.Schema()))
	}
	keyword, ok := map[ir.JoinKind]string{ir.InnerJoin: " JOIN ", ir.LeftJoin: " LEFT JOIN ", ir.FullJoin: " FULL JOIN "}[n.Kind]
	if !ok {
		s.refuse("a " + n.Kind.String() + " join")
		return clauses{columns: make([]string, len(n.Schema()))}
	}
	left, right := side(n.Left), side(n.Right)
	columns := append(left.columns, right.columns...)
	return clauses{columns: columns, from: left.from + keyword + right.from + " ON " + s.bare(ir.AllOf(n.On), columns)}
}

func (s *speller) aggregate(n *ir.Aggregate) clauses {
	c := s.open(n.Input)
	input, positions := c.columns, make([]string, len(n.Keys))
	c.columns, c.closed = s.exprs(n.Keys, input), true
	for i := range positions {
		positions[i] = strconv.Itoa(i + 1)
	}
	if len(positions) > 0 {
		c.groupBy = " GROUP BY " + strings.Join(positions, ", ")
	} else if len(n.Measures) == 0 {
		c.groupBy = " GROUP BY ()"
	}
	for _, m := range n.Measures {
		c.columns = append(c.columns, s.measure(m, input))
	}
	if len(n.Sets) > 0 {
		s.refuse("GROUPING SETS")
		c.columns = append(c.columns, "")
	}
	return c
}

func (s *speller) measure(m ir.Measure, input []string) string {
	args, direction := s.exprs(m.Args, input), ""
	if len(m.Order) > 0 && m.Order[0].Descending {
		direction = " DESC"
	}
	text := m.Fn.Name + "("
	switch {
	case m.Fn == ir.First && len(m.Order) > 0 && !m.Distinct:
		return "(array_agg(" + args[0] + " ORDER BY " + s.order(m.Order, input) + ")" + s.filter(m, input) + ")[1]"
	case m.Fn.Positional || m.Type.Kind == ir.Summary:
		return s.refuse("this call of " + m.Fn.Name)
	case m.Fn == ir.PercentileCont || m.Fn == ir.PercentileDisc || m.Fn == ir.Mode:
		text += strings.Join(args[1:], "") + ") WITHIN GROUP (ORDER BY " + args[0] + direction + ")"
	case len(args) == 0:
		text += "*)"
	case m.Distinct:
		text += "DISTINCT " + strings.Join(args, ", ") + ")"
	default:
		text += strings.Join(args, ", ") + ")"
	}
	return text + s.filter(m, input)
}

func (s *speller) filter(m ir.Measure, input []string) string {
	if m.Filter == nil {
		return ""
	}
	return " FILTER (WHERE " + s.bare(m.Filter, input) + ")"
}

func (s *speller) order(keys []ir.SortKey, input []string) string {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = s.bare(key.Expr, input)
		if key.Descending {
			texts[i] += " DESC"
		}
		if key.NullsFirst {
			texts[i] += " NULLS FIRST"
		} else if key.Descending {
			texts[i] += " NULLS LAST"
		}
	}
	return strings.Join(texts, ", ")
}

func (s *speller) exprs(exprs []ir.Expr, input []string) []string {
	texts := make([]string, len(exprs))
	for i, e := range exprs {
		texts[i] = s.bare(e, input)
	}
	return texts
}

// bare returns an expression for a place where it needs no parentheses.
func (s *speller) bare(e ir.Expr, input []string) string {
	text, _ := s.expr(e, input)
	return text
}

// expr also reports whether the text needs parentheses to be an operand.
func (s *speller) expr(e ir.Expr, input []string) (text string, loose bool) {
	if s.err != nil {
		return "", false
	}
	switch e := e.(type) {
	case *ir.Ref:
		return input[e.Index], false
	case *ir.Const:
		return literal(e.Value), false
	case *ir.Param:
		if e.Name == ir.ParamNow {
			return "now()", false
		}
		return "$" + e.Name + "::" + e.Type().String(), false
	case *ir.Call:
		args, operands := make([]string, len(e.Args)), make([]string, len(e.Args))
		for i, a := range e.Args {
			args[i], loose = s.expr(a, input)
			if operands[i] = args[i]; loose {
				operands[i] = "(" + args[i] + ")"
			}
		}
		text, loose = spellCall(e, args, operands)
	}
	return s.bounded(text), loose
}

func spellCall(c *ir.Call, args, operands []string) (text string, loose bool) {
	switch fn := c.Fn; {
	case fn.Infix != "":
		return strings.Join(operands, " "+fn.Infix+" "), true
	case fn == ir.Not:
		return "NOT " + operands[0], true
	case fn == ir.Neg:
		return "-" + operands[0], true
	case fn == ir.IsNull:
		return operands[0] + " IS NULL", true
	case fn == ir.IsNotNull:
		return operands[0] + " IS NOT NULL", true
	case fn == ir.In:
		return operands[0] + " IN (" + strings.Join(args[1:], ", ") + ")", true
	case fn == ir.Cast:
		return operands[0] + "::" + c.Type().String(), false
	case fn == ir.Extract:
		return "extract(" + args[0] + " FROM " + args[1] + ")", false
	case fn == ir.Case:
		text = "CASE"
		for i := 0; i+1 < len(args); i += 2 {
			text += " WHEN " + args[i] + " THEN " + args[i+1]
		}
		return text + " ELSE " + args[len(args)-1] + " END", false
	case fn == ir.InArray:
		return operands[0] + " = ANY (" + args[1] + ")", true
	case fn == ir.ArrayItem:
		return "(" + args[0] + ")[" + args[1] + "]", false
	case fn == ir.TimeBucketInZone:
		return "time_bucket(" + strings.Join(args, ", ") + ")", false
	case fn.Name == "regexp_group":
		return "substring(" + strings.Join(args, ", ") + ")", false
	}
	return c.Fn.Name + "(" + strings.Join(args, ", ") + ")", false
}

func literal(v ir.Value) string {
	var text string
	switch kind := v.Type.Kind; {
	case v.Null:
		return "NULL::" + v.Type.String()
	case kind == ir.Bool:
		return v.String()
	case kind == ir.Text:
		return quoteText(v.Text)
	case kind == ir.JSON, kind == ir.Numeric, kind == ir.Array, kind == ir.Time:
		text = v.Format(time.UTC)
	case kind == ir.Date:
		text = pgtext.FormatDate(v.Int)
	case kind.IsTimestamp():
		text = pgtext.FormatTimestamp(v.Int)
	case kind == ir.Interval:
		text = pgtext.FormatInterval(pgtime.Interval{Months: v.Months, Days: v.Days, Micros: v.Int})
	default:
		if text = v.String(); text[0] >= '0' && text[0] <= '9' && !kind.IsFloat() {
			if kind == ir.Int32 {
				return text
			}
			return text + "::" + v.Type.String()
		}
		text = strings.Replace(text, "Inf", "Infinity", 1)
	}
	return quoteText(text) + "::" + v.Type.String()
}
