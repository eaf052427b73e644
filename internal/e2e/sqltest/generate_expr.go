package sqltest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// scope is what an expression may read, and how many more levels of subquery it may hold.
type scope struct {
	*generator
	own, outer []field
	depth      int
}

// In a shape, a letter in braces stands for an expression of that kind: {x} is the result's kind, {y} is
// some kind that is the same throughout, and {n} is any kind of number.
var (
	placeholder = regexp.MustCompile(`\{.\}`)
	kindLetters = "ifdtbm"

	literals = map[kind][]string{
		integer: {"0", "1", "2", "3", "(-1)", "NULL::int"}, float: {"0.25::float8", "2::float8", "NULL::float8"},
		decimal: {"1.25", "0.5", "(-1.00)", "2.5"}, text: {"'a'::text", "'b'::text", "''::text", "NULL::text"},
		boolean: {"true", "false", "NULL::bool"}, moment: {"timestamptz '2024-02-01 00:37'", "timestamptz '2024-02-05T12:00:00+05:30'"},
		quotient: {"0.1"},
	}
	anyShapes = []string{
		"CASE WHEN {b} THEN {x} ELSE {x} END", "CASE WHEN {b} THEN {x} WHEN {b} THEN {x} END", "CASE {y} WHEN {y} THEN {x} ELSE {x} END",
		"coalesce({x}, {x})", "nullif({x}, {x})", "greatest({x}, {x})", "least({x}, {x}, {x})",
	}
	shapes = map[kind][]string{
		integer: {
			"({i} + {i})", "({i} - {i})", "({i} % 7 * 3)", "({i} / 2)", "({i} / nullif({i}, 0))", "({i} % nullif({i}, 0))", "(- {i})", "abs({i})",
			"length({t})", "strpos({t}, {t})", "{n}::int", "{b}::int", "extract(hour FROM {m})::int", "({m}::date - {m}::date)", "({i} & 6)",
		},
		float:   {"({f} + {f})", "({f} - {i})", "({f} * 2)", "({f} / 4)", "({f} + {d})", "{n}::float8", "floor({f})", "round({f})", "abs({f})", "date_part('dow', {m})"},
		decimal: {"({d} + {d})", "({d} - {i})", "({d} * 1.5)", "({d} * ({i} % 3))", "({d} % 0.75)", "round({d})", "ceil({d})", "trunc({d})", "(round({d}, 1) * 2.5)", "{i}::numeric", "abs({d})"},
		text: {
			"({t} || {t})", "({t} || {i})", "upper({t})", "lower({t})", "substr({t}, {i}::int, 2)", "left({t}, {i}::int)", "right({t}, {i}::int)", "replace({t}, {t}, {t})",
			"btrim({t}, 'a')", "concat({t}, {i}, {b})", "{i}::text", "{m}::text", "lpad({t}, 3, {t})", "split_part({t}, ' ', 1)", "({m} - {m})::text",
			"regexp_replace({t}, '[a-z]', '<\\&>', 'g')", "to_char({m}, 'YYYY-MM-DD HH24:MI')",
		},
		boolean: {
			"({b} AND {b})", "({b} OR {b})", "({b} OR {b})", "(NOT {b})", "({y} IS NULL)", "({y} IS NOT NULL)", "({y} IS DISTINCT FROM {y})", "({b} IS NOT TRUE)",
			"({y} BETWEEN {y} AND {y})", "({y} IN ({y}, {y}))", "({y} NOT IN ({y}, {y}, {y}))", "({t} LIKE 'a%')", "({t} NOT ILIKE '_B')", "({t} ~ '^[ab]+$')",
			"({n} < {n})", "({n} = {n})", "(({i}, {t}) < ({i}, {t}))", "({i} > ANY (ARRAY[{i}, {i}]))",
		},
		moment: {
			"({m} + interval '1 month')", "({m} - {i} % 9 * interval '90 minutes')", "date_trunc('day', {m})", "date_trunc('week', {m})",
			"date_bin('7 hours', {m}, timestamptz '2024-02-03')", "{m}::date::timestamptz",
		},
		quotient: {"({d} / nullif({d}, 0))", "({f} / 3)", "sqrt(abs({n}))", "({i} / 7.0)", "ln(1 + abs({f}))"},
	}
	aggregates = map[kind][]string{
		integer:  {"count(*)@", "count(*)@", "count({y})@", "count(DISTINCT {y})@", "(sum({i})@)::bigint", "(sum(DISTINCT {i})@)::bigint"},
		float:    {"sum({f})@", "percentile_cont(0.25) WITHIN GROUP (ORDER BY {n})@", "percentile_cont(0.75) WITHIN GROUP (ORDER BY {f} DESC)@"},
		decimal:  {"sum({d})@", "sum({i}::bigint)@", "round(avg({i})@)"},
		text:     {"string_agg(DISTINCT {t}, ',')@"},
		boolean:  {"bool_and({b})@", "bool_or({b})@", "(avg({i})@ > 1)"},
		quotient: {"avg({n})@", "var_samp({n})@", "stddev_pop({i})@", "covar_pop({f}, {i})@"},
	}
	orderedAggregates = []string{"min({x})@", "max({x})@", "percentile_disc(0.5) WITHIN GROUP (ORDER BY {x})@", "mode() WITHIN GROUP (ORDER BY {x})@"}
)

func (s scope) fill(shape string, result kind, size int) string {
	same := s.kind()
	return placeholder.ReplaceAllStringFunc(shape, func(hole string) string {
		switch hole[1] {
		case 'x':
			return s.expr(result, size)
		case 'y':
			return s.expr(same, size)
		case 'n':
			return s.expr(kind(s.IntN(3)), size)
		}
		return s.expr(kind(strings.IndexByte(kindLetters, hole[1])), size)
	})
}

func (s scope) expr(k kind, size int) string {
	switch n := s.IntN(12); {
	case k == quotient:
		return s.fill(s.pick(shapes[k]...), k, 1)
	case size == 0 || n < 3 && k != boolean:
		return s.leaf(k)
	case n < 4 && k == boolean:
		return s.comparison(size - 1)
	case n < 7 && k == boolean && s.depth > 0:
		return s.quantified()
	case n == 7 && s.depth > 0:
		return s.scalarSubquery(k)
	case n == 8:
		return s.fill(s.pick(anyShapes...), k, size-1)
	}
	return s.fill(s.pick(shapes[k]...), k, size-1)
}

func (s scope) leaf(k kind) string {
	fields := s.own
	if len(s.outer) > 0 && (len(fields) == 0 || s.one(5)) {
		fields = s.outer
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.kind != k })
	if len(fields) == 0 || s.one(6) {
		return s.pick(literals[k]...)
	}
	return fields[s.IntN(len(fields))].sql
}

func (s scope) operator() string { return s.pick("=", "=", "<>", "<", "<=", ">", ">=") }

func (s scope) comparison(size int) string {
	return s.fill("({y} "+s.operator()+" {y})", boolean, size)
}

// correlation ties a query to the one around it, or its own tables to each other.
func (s scope) correlation() string {
	other := s.outer
	if len(other) == 0 {
		other = s.own
	}
	equality, _ := s.equality(s.own, other)
	return strings.Replace(equality, "=", s.pick("=", "=", s.operator()), 1)
}

func (s scope) subquery(kinds ...kind) string {
	return s.query(kinds, slices.Concat(s.outer, s.own), s.depth-1)
}

func (s scope) quantified() string {
	k := s.kind()
	switch s.IntN(4) {
	case 0:
		return fmt.Sprintf("(%sEXISTS (%s))", s.pick("", "NOT "), s.subquery(k))
	case 1:
		return fmt.Sprintf("((%s, %s) %s (%s))", s.leaf(k), s.leaf(integer), s.pick("IN", "NOT IN"), s.subquery(k, integer))
	}
	return fmt.Sprintf("(%s %s (%s))", s.expr(k, 0), s.pick("IN", "NOT IN", s.operator()+s.pick(" ANY", " ALL")), s.subquery(k))
}

func (s scope) scalarSubquery(k kind) string {
	outer := slices.Concat(s.outer, s.own)
	if s.one(3) {
		return fmt.Sprintf("(%s ORDER BY 1%s LIMIT 1)", s.body([]kind{k}, outer, s.depth-1), s.direction())
	}
	from, own := s.from(outer, s.depth-1)
	inner := scope{s.generator, own, outer, s.depth - 1}
	return fmt.Sprintf("(SELECT %s FROM %s WHERE %s%s)", inner.aggregate(k), from, inner.correlation(), s.pick("", "", " AND "+inner.expr(boolean, 1)))
}

// aggregate reads no outer column, since that could make it an aggregate of the outer query.
func (s scope) aggregate(k kind) string {
	choices := aggregates[k]
	if k != boolean && k != quotient && (choices == nil || s.one(3)) {
		choices = orderedAggregates
	}
	s.outer = nil
	return s.fill(strings.Replace(s.pick(choices...), "@", s.pick("", "", " FILTER (WHERE {b})"), 1), k, s.IntN(2))
}

// grouped returns a maker of the targets of an aggregating query, and its GROUP BY and HAVING.
func (s scope) grouped() (target func(kind) string, clauses string) {
	above := scope{s.generator, nil, s.outer, s.depth}
	var keys []string
	for _, i := range s.Perm(len(s.own))[:s.IntN(min(len(s.own), 3)+1)] {
		key := s.own[i]
		if key.kind == integer && s.one(3) {
			key.sql, above.depth = "("+key.sql+" % 2)", 0 // a subquery can read only a plain key
		}
		keys, above.own = append(keys, key.sql), append(above.own, key)
	}
	list := strings.Join(keys, ", ")
	if len(keys) > 0 {
		clauses = " GROUP BY " + s.pick(list, list, list, "ROLLUP ("+list+")", "CUBE ("+list+")", "GROUPING SETS (("+list+"), ("+keys[0]+"), ())")
	}
	if s.one(3) || len(keys) == 0 {
		k := s.kind()
		clauses += " HAVING " + s.pick("count(*) >= 0", above.expr(boolean, 1), s.aggregate(k)+" "+s.operator()+" "+above.expr(k, 1))
	}
	return func(k kind) string {
		switch {
		case k == integer && len(keys) > 0 && s.one(5):
			return "GROUPING(" + list + ")"
		case s.one(2):
			return above.expr(k, 1)
		}
		return s.aggregate(k)
	}, clauses
}

// windowed returns a maker of targets that are often window functions. Those that count rows share
// one order, by every column, so that they agree about the rows that are alike.
func (s scope) windowed() func(kind) string {
	partition := s.pick("", "PARTITION BY "+s.own[s.IntN(len(s.own))].sql)
	var total []string
	for _, i := range s.Perm(len(s.own)) {
		total = append(total, s.own[i].sql+s.direction())
	}
	frame := func(unit string) string {
		return fmt.Sprintf(" %s BETWEEN %s AND %s%s", unit, s.pick("UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW"),
			s.pick("CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"), s.pick("", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"))
	}
	return func(k kind) string {
		if s.one(3) {
			return s.expr(k, 1)
		}
		calls := map[kind][]string{
			integer: {"count(*)", "count({y}) FILTER (WHERE {b})", "sum({i}::int)", "rank()", "dense_rank()"}, float: {"sum({f})", "min({f})"},
			decimal: {"sum({d})", "max({d})"}, text: {"max({t})"}, boolean: {"bool_or({b})"}, moment: {"min({m})"}, quotient: {"avg({n})", "cume_dist()", "percent_rank()"},
		}[k]
		order := s.pick("", " ORDER BY "+s.pick(total...), " ORDER BY "+s.pick(total...)+frame("GROUPS"), " ORDER BY "+s.expr(kind(s.IntN(3)), 0)+" + 0"+s.direction()+frame("RANGE"))
		if s.one(2) && k != quotient {
			calls = append(calls, "lag({x})", "lead({x}, 2, {x})", "first_value({x})", "last_value({x})", "nth_value({x}, 2)")
			if k == integer {
				calls = append(calls, "row_number()", "ntile(3)")
			}
			order = " ORDER BY " + strings.Join(total, ", ") + s.pick("", frame("ROWS"))
		}
		return s.fill(s.pick(calls...), k, s.IntN(2)) + " OVER (" + partition + order + ")"
	}
}
