package sql

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/pgparse"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// catalogCall binds a call of one of pg_catalog's functions.
func (b *binder) catalogCall(name string, args []ir.Expr, s *scope, at position) ir.Expr {
	for _, f := range pgcatalog.Functions[name] {
		if len(args) <= len(f.Parameters) && len(args) >= len(f.Parameters)-f.Optional {
			return b.inline(name, f, args, s, at)
		}
	}
	at.fail(sqlstate.UndefinedFunction, "%s does not take %d arguments", name, len(args))
	return nil
}

// inline binds the body of a function, with the arguments for its placeholders.
func (b *binder) inline(name string, f pgcatalog.Function, args []ir.Expr, s *scope, at position) ir.Expr {
	for i, e := range args {
		if f.Parameters[i] == ir.Unknown {
			args[i] = typing.Resolve(e)
		} else {
			args[i] = at.expr(typing.Coerce(name, e, f.Parameters[i].Type()))
		}
	}
	if !slices.ContainsFunc(args, b.waitsForSubquery) || !strings.Contains(f.Body, "$") {
		return b.body(f, args, s, at)
	}
	// Only one place can read a subquery, so the arguments become a row that the body reads.
	row := b.Select(b.attach(logical.Unit(), args, nil), args...)
	value := b.body(f, row.Refs(), s, at)
	plan := b.Select(b.attach(row, []ir.Expr{value}, nil), value)
	return b.await(plan.Columns[0], &subquery{plan, logical.Join{Kind: ir.SingleJoin}}, s, at)
}

func (b *binder) body(f pgcatalog.Function, args []ir.Expr, s *scope, at position) ir.Expr {
	outer := b.inlined
	defer func() {
		b.inlined = outer
		if fault := recover(); fault != nil {
			if placed, ok := fault.(*Error); ok {
				placed.at = at // the body is not in the query's text
			}
			panic(fault)
		}
	}()
	b.inlined = args
	return b.expr(parse("SELECT " + f.Body).TargetList[0].GetResTarget().Val, &scope{block: s.block})
}

// keywords lowers pg_get_keywords().
func (b *binder) keywords(args []ir.Expr, at position) item {
	if len(args) > 0 {
		at.fail(sqlstate.UndefinedFunction, "pg_get_keywords takes no arguments")
	}
	keywords, err := pgparse.Keywords()
	at.check(err)
	var rows [][]ir.Value
	for _, k := range keywords {
		rows = append(rows, []ir.Value{ir.TextValue(k.Word), ir.TextValue(k.Category)})
	}
	text := ir.Text.Type()
	return itemOf(result{plan: b.Values([]ir.Type{text, text}, rows), names: []string{"word", "catcode"}})
}

func (b *binder) typeCast(c *pg.TypeCast, s *scope) ir.Expr {
	name := builtinName(c.TypeName.Names)
	switch {
	case len(c.TypeName.ArrayBounds) > 0:
		return b.arrayCast(c, s)
	case name == "regproc": // the catalog holds these as names
		at := position(c.TypeName.Location)
		written := at.expr(typing.Cast(b.expr(c.Arg, s), ir.Text.Type()))
		return at.expr(typing.Call("replace", written, typing.Text("pg_catalog."), typing.Text("")))
	case isAliasCast(c):
		// A name is cast to be compared with identifiers, and an identifier to be shown.
		e := b.expr(c.Arg, s)
		if e.Type().Kind.IsInteger() {
			return b.aliasName(c, e, s)
		}
		return b.aliasOID(c, e, s)
	case typeKinds[name].IsInteger():
		return cast(b.identified(c.Arg, s), c.TypeName)
	}
	return cast(b.shown(c.Arg, s), c.TypeName)
}

// isAliasCast tells a cast to regclass or its like, which is an identifier or a name by where it stands.
func isAliasCast(c *pg.TypeCast) bool {
	_, isAlias := pgcatalog.Aliases[builtinName(c.GetTypeName().GetNames())]
	return isAlias && len(c.TypeName.ArrayBounds) == 0
}

// identified binds an expression, and takes a cast to regclass or its like for the identifier.
func (b *binder) identified(n *pg.Node, s *scope) ir.Expr {
	c := n.GetTypeCast()
	if !isAliasCast(c) {
		return b.expr(n, s)
	}
	return b.aliasOID(c, b.identified(c.Arg, s), s)
}

// shown binds an expression, and takes a cast to regclass or its like for the name.
func (b *binder) shown(n *pg.Node, s *scope) ir.Expr {
	c := n.GetTypeCast()
	if !isAliasCast(c) {
		return b.expr(n, s)
	}
	return b.aliasName(c, b.identified(n, s), s)
}

func (b *binder) aliasOID(c *pg.TypeCast, e ir.Expr, s *scope) ir.Expr {
	at, name := position(c.TypeName.Location), builtinName(c.TypeName.Names)
	if e.Type().Kind.IsInteger() {
		return at.expr(typing.Cast(e, ir.OID.Type()))
	}
	return b.inline(name, pgcatalog.Aliases[name].Lookup, []ir.Expr{e}, s, at)
}

func (b *binder) aliasName(c *pg.TypeCast, oid ir.Expr, s *scope) ir.Expr {
	at, name := position(c.TypeName.Location), builtinName(c.TypeName.Names)
	return b.inline(name, pgcatalog.Aliases[name].Name, []ir.Expr{oid}, s, at)
}
