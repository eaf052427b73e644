package chsql

import (
	"slices"
	"strings"

	"github.com/asapd/asapd/ir"
)

// maxTerm bounds a term's text, which repeats what the expression shares. A query may have 256 KiB.
const maxTerm = 32 << 10

// Expr writes an expression over a row of terms. The error says why it cannot be written.
func (d Dialect) Expr(e ir.Expr, row []Term) (t Term, err error) {
	defer recoverInto(&err)
	return d.expr(e, row), nil
}

func (d Dialect) exprs(list []ir.Expr, row []Term) (terms []Term) {
	for _, e := range list {
		terms = append(terms, d.expr(e, row))
	}
	return terms
}

func texts(terms []Term) (list []string) {
	for _, t := range terms {
		list = append(list, t.SQL)
	}
	return list
}

func (d Dialect) expr(e ir.Expr, row []Term) (t Term) {
	if d.Near && touchesNumeric(e) {
		converted, near := ir.InDoubles(e)
		if !near {
			refuse(noNumeric)
		}
		e = converted
	}
	switch e := e.(type) {
	case *ir.Ref:
		t = row[e.Index]
		if t.digits {
			refuse("a number of more than %d digits is computed with only in asapd", ir.MaxPrecision)
		}
		if t.SQL == "" {
			refuse("ClickHouse has no type like %s", e.Type())
		}
	case *ir.Const:
		t = constant(e.Value)
	case *ir.Param:
		if e.Name != ir.ParamNow {
			refuse("it has the parameter %s", e)
		}
		// As a subquery it is evaluated once for all the places where it stands.
		t = timestampColumn("assumeNotNull((SELECT now64(6)))", 6)
		t.column = ""
	case *ir.Call:
		write := functions[e.Fn.Name]
		if write == nil {
			unlike(e)
		}
		t = write(d, e, row)
	}
	if t.Type = e.Type(); len(t.SQL) > maxTerm {
		refuse("an expression is too long")
	}
	return t
}

func touchesNumeric(e ir.Expr) bool {
	c, isCall := e.(*ir.Call)
	return e.Type().Kind == ir.Numeric || isCall && slices.ContainsFunc(c.Args, func(a ir.Expr) bool { return a.Type().Kind == ir.Numeric })
}

const noNumeric = "ClickHouse has only a double for a quotient or an average, whose last digit could decide this result"

func unlike(c *ir.Call) {
	var types []string
	for _, a := range c.Args {
		types = append(types, a.Type().String())
	}
	if c.Fn == ir.Cast {
		refuse("ClickHouse is not known to cast %s to %s as PostgreSQL does", types[0], c.Type())
	}
	refuse("ClickHouse is not known to compute this %s(%s) as PostgreSQL does", c.Fn.Name, strings.Join(types, ", "))
}

type function func(d Dialect, c *ir.Call, row []Term) Term

// functions has every function that is written, by its name in the IR.
var functions map[string]function

func init() {
	functions = map[string]function{
		"and": connective, "or": connective, "not": same("not"), "is_null": same("isNull"), "is_not_null": same("isNotNull"),
		"eq": compare, "ne": compare, "lt": compare, "le": compare, "gt": compare, "ge": compare,
		"is_distinct": distinct, "is_not_distinct": distinct, "in": in,
		"case": choice("multiIf"), "coalesce": choice("coalesce"), "nullif": nullIf, "cast": cast,
		"add": arithmetic, "sub": arithmetic, "mul": arithmetic, "div": arithmetic, "mod": arithmetic,
		"neg": signed("negate"), "abs": signed("abs"), "floor": whole, "ceil": whole,
		"like": like, "ilike": like, "starts_with": same("startsWith"), "textcat": same("concat"), "lower": same("lower"), "upper": same("upper"),
		"time_add": shift, "time_sub": shift, "date_bin": bin, "time_bucket": bin, "date_trunc": truncate, "extract": extract,
		"estimate_cont": estimateQuantile, "estimate_disc": estimateQuantile, "estimate_distinct": estimateDistinct,
	}
}

// same is for a function that gives no number, and that ClickHouse has under another name.
func same(name string) function {
	return func(d Dialect, c *ir.Call, row []Term) Term {
		return Term{SQL: call(name, texts(d.exprs(c.Args, row))...)}
	}
}

func connective(d Dialect, c *ir.Call, row []Term) Term {
	return Term{SQL: "(" + strings.Join(texts(d.exprs(c.Args, row)), " "+c.Fn.Infix+" ") + ")"}
}

// choice is for a function that gives one of its arguments.
func choice(name string) function {
	return func(d Dialect, c *ir.Call, row []Term) (t Term) {
		args := d.exprs(c.Args, row)
		if held(c.Type()); len(args) == 1 {
			return args[0]
		}
		for _, a := range args {
			t.most = max(t.most, a.most)
		}
		t.SQL = call(name, texts(args)...)
		return t
	}
}

func nullIf(d Dialect, c *ir.Call, row []Term) Term {
	return d.expr(ir.NewCall(ir.Case, c.Type(), ir.Predicate(ir.Eq, c.Args...), ir.NewConst(ir.NullValue(c.Type())), c.Args[0]), row)
}

func compare(d Dialect, c *ir.Call, row []Term) Term {
	a, b := d.expr(c.Args[0], row), d.expr(c.Args[1], row)
	plain := infix(a.SQL, c.Fn.Infix, b.SQL)
	switch held(a.Type); {
	case a.Type.Kind.IsFloat() && (!a.number || !b.number): // NaN equals itself, and is above every number
		x, y := call("isNaN", a.SQL), call("isNaN", b.SQL)
		return Term{SQL: call("if", infix(x, "OR", y), infix(x, c.Fn.Infix, y), plain)}
	case c.Fn == ir.Eq || c.Fn == ir.Ne:
	case a.column != "" && len(c.Args[1].Columns()) == 0:
		return timeBound(a, c.Fn, c.Args[1], b)
	case b.column != "" && len(c.Args[0].Columns()) == 0:
		return timeBound(b, c.Fn.Flipped, c.Args[0], a)
	}
	return Term{SQL: plain}
}

func distinct(d Dialect, c *ir.Call, row []Term) Term {
	bothNull := ir.Predicate(ir.And, ir.Predicate(ir.IsNull, c.Args[0]), ir.Predicate(ir.IsNull, c.Args[1]))
	var e ir.Expr = ir.NewCall(ir.Coalesce, c.Type(), ir.Predicate(ir.Eq, c.Args...), bothNull)
	if c.Fn == ir.Distinct {
		e = ir.Predicate(ir.Not, e)
	}
	return d.expr(e, row)
}

func in(d Dialect, c *ir.Call, row []Term) Term {
	irregular := func(e ir.Expr) bool {
		v, constant := ir.ConstOf(e)
		return !constant || v.Null || v.Type.Kind.IsFloat()
	}
	if !slices.ContainsFunc(c.Args[1:], irregular) {
		args := texts(d.exprs(c.Args, row))
		return Term{SQL: infix(args[0], "IN", call("", args[1:]...))}
	}
	var tests []ir.Expr
	for _, candidate := range c.Args[1:] {
		tests = append(tests, ir.Predicate(ir.Eq, c.Args[0], candidate))
	}
	return d.expr(ir.AnyOf(tests...), row)
}

// like writes the patterns that are a comparison of bytes. For the others ClickHouse has a regular
// expression, which treats escapes and broken UTF-8 in its own way.
func like(d Dialect, c *ir.Call, row []Term) Term {
	pattern, constant := ir.ConstOf(c.Args[1])
	if !constant || pattern.Null {
		unlike(c)
	}
	rest := strings.TrimLeft(pattern.Text, "%")
	openStart, openEnd := rest != pattern.Text, false
	var literal []byte
	for i := 0; i < len(rest) && !openEnd; i++ {
		switch b := rest[i]; {
		case b == '%' && strings.Trim(rest[i:], "%") == "":
			openEnd = true
		case b == '%', b == '_', b == '\\' && i+1 == len(rest):
			unlike(c)
		case b == '\\':
			i++
			fallthrough
		default:
			literal = append(literal, rest[i])
		}
	}
	text, part := d.expr(c.Args[0], row).SQL, Text(string(literal))
	if c.Fn == ir.ILike {
		text, part = call("lower", text), call("lower", part)
	}
	switch {
	case openStart && openEnd:
		return Term{SQL: infix(call("position", text, part), ">", "0")}
	case openStart:
		return Term{SQL: call("endsWith", text, part)}
	case openEnd:
		return Term{SQL: call("startsWith", text, part)}
	}
	return Term{SQL: infix(text, "=", part)}
}
