package sqltest

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/ir"
)

// RandomTables returns the tables that RandomQuery reads: a few rows with many NULLs and repeats, and
// now and then none.
func RandomTables(seed uint64) []Table {
	r := rand.New(rand.NewPCG(seed, 1))
	var tables []Table
	for _, name := range tableNames {
		t := Table{Name: name, Columns: tableColumns}
		for range []int{0, 1, 4, 5, 6, 6, 7, 7, 8, 8, 9, 9, 10, 10, 11, 12}[r.IntN(16)] {
			var row []ir.Value
			for _, c := range t.Columns {
				row = append(row, randomValue(r, c.Type))
			}
			t.Rows = append(t.Rows, row)
		}
		tables = append(tables, t)
	}
	return tables
}

var (
	tableNames   = []string{"r", "s", "t"}
	tableColumns = ir.Schema{
		{Name: "a", Type: ir.Int32.Type()}, {Name: "b", Type: ir.Int64.Type()}, {Name: "f", Type: ir.Float64.Type()},
		{Name: "d", Type: ir.DecimalType(6, 2)}, {Name: "k", Type: ir.Text.Type()}, {Name: "p", Type: ir.Bool.Type()},
		{Name: "ts", Type: ir.TimestampTZ.Type()},
	}
	words = []string{"", "a", "a", "b", "B", "ab", "a b", "été", "12"}
)

// randomValue gives floats that are multiples of a quarter, so that their sums do not depend on order.
func randomValue(r *rand.Rand, t ir.Type) ir.Value {
	n := r.Int64N(6) - 1
	switch {
	case r.IntN(6) == 0:
		return ir.NullValue(t)
	case t.Kind == ir.Float64:
		return ir.FloatValue(float64(n*n*n) / 4)
	case t.Kind == ir.Decimal:
		return ir.DecimalValue(t, big.NewInt(n*125-r.Int64N(2)*25))
	case t.Kind == ir.Text:
		return ir.TextValue(words[r.IntN(len(words))])
	case t.Kind == ir.Bool:
		return ir.BoolValue(n%2 == 0)
	case t.Kind == ir.TimestampTZ:
		return ir.TimeValue(time.Date(2024, 1, 31, 23, 0, 0, 0, time.UTC).Add(time.Duration(n*n*n*n) * 97 * time.Minute))
	}
	return ir.Value{Type: t, Int: n}
}

// RandomQuery returns a query that has exactly one answer over any RandomTables, and cannot fail.
// ordered tells whether the order of its rows is part of that answer.
func RandomQuery(seed uint64) (text string, ordered bool) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 2))}
	var ctes []string
	for g.one(5) {
		kinds, name := g.kinds(), g.fresh("w")
		ctes = append(ctes, fmt.Sprintf("%s AS (%s)", name, g.query(kinds, nil, 1)))
		g.ctes = append(g.ctes, source{name, numbered("", kinds)})
	}
	if len(ctes) > 0 {
		text = "WITH " + strings.Join(ctes, ", ") + " "
	}
	kinds := g.kinds()
	if g.one(4) {
		kinds = append(kinds, quotient)
	}
	if text += g.body(kinds, nil, 2); g.one(2) && !slices.Contains(kinds, quotient) {
		return text + g.orderAndLimit(len(kinds)), true
	}
	return text, false
}

// kind is a family of types that mix without a cast.
type kind int

const (
	integer kind = iota
	float
	decimal
	text
	boolean
	moment
	// quotient is a number that may be rounded differently, so it is only shown, never compared.
	quotient
)

type field struct {
	sql  string
	kind kind
}

// source is something that FROM can name.
type source struct {
	sql    string
	fields []field
}

type generator struct {
	*rand.Rand
	names int
	ctes  []source
}

func (g *generator) one(in int) bool               { return g.IntN(in) == 0 }
func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) fresh(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *generator) kind() kind {
	return []kind{integer, integer, integer, float, decimal, text, text, boolean, moment}[g.IntN(9)]
}

func (g *generator) kinds() []kind {
	kinds := make([]kind, 1+g.IntN(3))
	for i := range kinds {
		kinds[i] = g.kind()
	}
	return kinds
}

func numbered(prefix string, kinds []kind) []field {
	fields := make([]field, len(kinds))
	for i, k := range kinds {
		fields[i] = field{fmt.Sprint(prefix, "c", i+1), k}
	}
	return fields
}

func qualified(alias string, fields []field) []field {
	out := slices.Clone(fields)
	for i := range out {
		out[i].sql = alias + "." + out[i].sql
	}
	return out
}

func (g *generator) query(kinds []kind, outer []field, depth int) string {
	if g.one(5) {
		return g.body(kinds, outer, depth) + g.orderAndLimit(len(kinds))
	}
	return g.body(kinds, outer, depth)
}

func (g *generator) direction() string {
	return g.pick("", "", " DESC") + g.pick("", "", "", " NULLS FIRST", " NULLS LAST")
}

// orderAndLimit orders by every column, so that the rows at a cut are all alike.
func (g *generator) orderAndLimit(width int) string {
	var keys []string
	for _, i := range g.Perm(width) {
		keys = append(keys, fmt.Sprint(i+1, g.direction()))
	}
	return " ORDER BY " + strings.Join(keys, ", ") + g.pick("", "", " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " OFFSET 2", " LIMIT 1 + 1", " FETCH FIRST 2 ROWS WITH TIES")
}

func (g *generator) body(kinds []kind, outer []field, depth int) string {
	if depth > 0 && g.one(7) && !slices.Contains(kinds, quotient) {
		op := g.pick("UNION", "UNION", "INTERSECT", "EXCEPT") + g.pick("", " ALL")
		return fmt.Sprintf("(%s) %s (%s)", g.query(kinds, outer, depth-1), op, g.query(kinds, outer, depth-1))
	}
	from, own := g.from(outer, depth)
	s := scope{g, own, outer, depth}
	where := g.pick("", "", " WHERE "+s.correlation()+" OR "+s.expr(boolean, 2), " WHERE "+s.correlation(), " WHERE "+s.expr(boolean, 2), " WHERE "+s.correlation()+" AND "+s.expr(boolean, 2))
	target, rest := func(k kind) string { return s.expr(k, 2) }, ""
	switch g.IntN(6) {
	case 0, 1:
		target, rest = s.grouped()
	case 2:
		target = s.windowed()
	}
	var targets []string
	for _, f := range numbered("", kinds) {
		targets = append(targets, target(f.kind)+" AS "+f.sql)
	}
	distinct := ""
	if g.one(7) && !slices.Contains(kinds, quotient) {
		distinct = "DISTINCT "
	}
	return "SELECT " + distinct + strings.Join(targets, ", ") + " FROM " + from + where + rest
}

func (g *generator) from(outer []field, depth int) (string, []field) {
	sql, fields := g.item(outer, nil, depth)
	joinable := fields
	for n := 0; n < depth && g.one(2); n++ {
		kind := g.pick(",", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "CROSS JOIN")
		lateral := joinable
		if kind == "RIGHT JOIN" || kind == "FULL JOIN" {
			lateral = nil
		}
		right, more := g.item(outer, lateral, depth)
		sql += " " + kind + " " + right
		// PostgreSQL runs a full join only on an equality of the two sides.
		equality, ok := g.equality(joinable, more)
		if kind == "," {
			joinable = nil
		}
		joinable, fields = slices.Concat(joinable, more), slices.Concat(fields, more)
		switch s := (scope{g, joinable, outer, depth - 1}); {
		case kind == "," || kind == "CROSS JOIN":
		case kind == "FULL JOIN" && !ok:
			sql += " ON true"
		case kind == "FULL JOIN":
			sql += " ON " + equality + g.pick("", " AND "+scope{g, joinable, outer, 0}.comparison(0))
		default:
			sql += " ON " + g.pick(equality, equality+" AND "+s.expr(boolean, 1), s.expr(boolean, 2))
		}
	}
	return sql, fields
}

func (g *generator) equality(left, right []field) (string, bool) {
	for range min(len(left), 1) * 10 {
		if l, r := left[g.IntN(len(left))], right[g.IntN(len(right))]; l.kind == r.kind {
			return l.sql + " = " + r.sql, true
		}
	}
	return "true", false
}

func (g *generator) item(outer, lateral []field, depth int) (string, []field) {
	alias, kinds := g.fresh("x"), g.kinds()
	from := source{g.pick(tableNames...), []field{{"a", integer}, {"b", integer}, {"f", float}, {"d", decimal}, {"k", text}, {"p", boolean}, {"ts", moment}}}
	switch n := g.IntN(14); {
	case n < 2 && depth > 0:
		from = source{"(" + g.query(kinds, outer, depth-1) + ")", numbered("", kinds)}
	case n < 5 && depth > 0 && lateral != nil:
		from = source{"LATERAL (" + g.query(kinds, slices.Concat(outer, lateral), depth-1) + ")", numbered("", kinds)}
	case n == 5:
		row := func() string {
			s := scope{g, nil, outer, 0}
			return fmt.Sprintf("(%s, %s)", s.expr(integer, 0), s.expr(text, 0))
		}
		from = source{fmt.Sprintf("(VALUES %s, %s)", row(), row()), []field{{"column1", integer}, {"column2", text}}}
	case n == 6:
		from.sql = fmt.Sprintf("(SELECT a, k FROM %s %s JOIN (SELECT a, k FROM %s) u USING (a, k))", from.sql, g.pick("INNER", "LEFT", "RIGHT", "FULL"), g.pick(tableNames...))
		from.fields = []field{{"a", integer}, {"k", text}}
	case n == 7:
		from.sql = fmt.Sprintf("(SELECT DISTINCT ON (k) k, b FROM %s WHERE %s ORDER BY k, b%s)", from.sql, scope{g, from.fields, outer, 0}.correlation(), g.direction())
		from.fields = []field{{"k", text}, {"b", integer}}
	case n > 10 && len(g.ctes) > 0:
		from = g.ctes[g.IntN(len(g.ctes))]
	}
	return from.sql + " " + alias, qualified(alias, from.fields)
}
