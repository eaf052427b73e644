package sql

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// inline binds the body of one of pg_catalog's functions, with the arguments for its placeholders.
func (b *binder) inline(name string, f pgcatalog.Function, args []ir.Expr, s *scope, at position) ir.Expr {
	if len(args) > len(f.Parameters) || len(args) < len(f.Parameters)-f.Optional {
		at.fail(sqlstate.UndefinedFunction, "%s does not take %d arguments", name, len(args))
	}
	for i, e := range args {
		if b.waitsForSubquery(e) { // which only one place can read
			at.unsupported("a subquery as an argument of " + name)
		}
		args[i] = at.expr(typing.Coerce(name, e, f.Parameters[i].Type()))
	}
	defer func() {
		b.inlined = nil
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

func (b *binder) typeCast(c *pg.TypeCast, s *scope) ir.Expr {
	if len(c.TypeName.ArrayBounds) > 0 {
		return b.arrayCast(c, s)
	}
	e, name := b.expr(c.Arg, s), builtinName(c.TypeName.Names)
	if f, ok := pgcatalog.Casts[name]; ok {
		at := position(c.TypeName.Location)
		if !e.Type().Kind.IsInteger() {
			at.unsupported("a cast to " + name + " of anything but an identifier's number")
		}
		return b.inline(name, f, []ir.Expr{e}, s, at)
	}
	return cast(e, c.TypeName)
}
