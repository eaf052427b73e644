package sql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// No value is a record here. The one function that gives records, with which JDBC lists keys and indexes,
// gives a column for each field instead: the target "f(a) AS r" is the columns "r.x" and "r.n".

func isRecordCall(n *pg.Node) bool {
	return builtinName(n.GetFuncCall().GetFuncname()) == "information_schema._pg_expandarray"
}

func (b *binder) recordColumns(target *pg.ResTarget, s *scope) []column {
	var columns []column
	for _, field := range []string{"x", "n"} {
		columns = append(columns, column{target.Name + "." + field, b.recordField(target.Val, field, s, position(target.Location))})
	}
	return columns
}

// recordField binds (record).field.
func (b *binder) recordField(record *pg.Node, field string, s *scope, at position) ir.Expr {
	if ref := record.GetColumnRef(); ref != nil && !isStar(ref) {
		path := slices.Clone(ref.Fields)
		last := len(path) - 1
		path[last] = pg.MakeStrNode(path[last].GetString_().Sval + "." + field)
		return b.columnRef(&pg.ColumnRef{Fields: path, Location: ref.Location}, s)
	}
	if !isRecordCall(record) {
		at.unsupported("a field of a record")
	}
	call := record.GetFuncCall()
	switch field {
	case "x":
		return b.setAmongTargets("unnest", call, s)
	case "n":
		args := append(slices.Clone(call.Args), pg.MakeAConstIntNode(1, call.Location))
		return b.setAmongTargets("generate_subscripts", &pg.FuncCall{Args: args, Location: call.Location}, s)
	}
	at.fail(sqlstate.UndefinedColumn, "the record has the fields x and n, and no %q", field)
	return nil
}
