package ir

import (
	"fmt"
	"strings"
)

// maxExprText cuts the text of one expression, whose tree may be far larger than its DAG.
const maxExprText = 4000

func (e *Ref) String() string   { return FormatExpr(e, nil) }
func (e *Const) String() string { return e.Value.String() }
func (e *Param) String() string { return "$" + e.Name }
func (e *Call) String() string  { return FormatExpr(e, nil) }

// FormatExpr returns e as text, with the given names for its columns, or #0, #1, ... without.
func FormatExpr(e Expr, names []string) string {
	p := exprPrinter{names: names}
	p.expr(e, 0)
	if p.Len() > maxExprText {
		return strings.ToValidUTF8(p.String()[:maxExprText], "") + "…"
	}
	return p.String()
}

type exprPrinter struct {
	strings.Builder
	names []string
}

// binding says how tightly a call holds its operands.
func binding(fn *Function) int {
	switch {
	case fn == Or:
		return 1
	case fn == And:
		return 2
	case fn == Not:
		return 3
	case fn.Infix == "+" || fn.Infix == "-":
		return 5
	case fn.Infix == "*" || fn.Infix == "/" || fn.Infix == "%":
		return 6
	case fn.Infix != "" || fn == In || fn == IsNull || fn == IsNotNull:
		return 4
	}
	return 7
}

// expr prints e, in parentheses if it binds less tightly than its place needs.
func (p *exprPrinter) expr(e Expr, needs int) {
	if p.Len() > maxExprText {
		return
	}
	switch e := e.(type) {
	case *Ref:
		switch {
		case e.Index < 0 || e.Index >= len(p.names):
			fmt.Fprint(p, "#", e.Index)
		case needs > 0 && compound(p.names[e.Index]):
			p.WriteString("(" + p.names[e.Index] + ")")
		default:
			p.WriteString(p.names[e.Index])
		}
	case *Call:
		if binding(e.Fn) < needs {
			p.WriteByte('(')
			defer p.WriteByte(')')
		}
		p.call(e)
	default:
		p.WriteString(e.String())
	}
}

// compound reports whether a column's name, which may be the text of an expression, has a space outside
// its brackets and quotes, and so would not read as one operand.
func compound(name string) bool {
	depth, quoted := 0, false
	for _, c := range name {
		switch {
		case c == '\'':
			quoted = !quoted
		case quoted:
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ' ' && depth == 0:
			return true
		}
	}
	return false
}

func (p *exprPrinter) list(prefix string, exprs []Expr) {
	p.WriteString(prefix + "(")
	for i, e := range exprs {
		if i > 0 {
			p.WriteString(", ")
		}
		p.expr(e, 0)
	}
	p.WriteByte(')')
}

func (p *exprPrinter) call(c *Call) {
	level := binding(c.Fn)
	switch {
	case c.Fn == Not:
		p.WriteString("NOT ")
		p.expr(c.Args[0], 7)
	case c.Fn == IsNull || c.Fn == IsNotNull:
		p.expr(c.Args[0], level+1)
		p.WriteString(" " + strings.ToUpper(strings.ReplaceAll(c.Fn.Name, "_", " ")))
	case c.Fn == In:
		p.expr(c.Args[0], level+1)
		p.list(" IN ", c.Args[1:])
	case c.Fn == Cast:
		p.expr(c.Args[0], level)
		p.WriteString("::" + c.typ.String())
	case c.Fn.Infix != "":
		for i, a := range c.Args {
			if i > 0 {
				p.WriteString(" " + c.Fn.Infix + " ")
			}
			if i == 0 && level > 4 {
				p.expr(a, level)
			} else {
				p.expr(a, level+1)
			}
		}
	default:
		p.list(c.Fn.Name, c.Args)
	}
}
