package substrait

import (
	"slices"
	"strings"
	"time"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (r *reader) read(n *pb.ReadRel) *logical.Plan {
	var p *logical.Plan
	var fields []ir.Expr
	switch {
	case n.GetNamedTable() != nil:
		p, fields = r.namedTable(n.GetNamedTable().Names, n.BaseSchema)
	case n.GetVirtualTable() != nil:
		p = r.virtualTable(n.GetVirtualTable(), n.BaseSchema)
		fields = p.Refs()
	default:
		unsupported("reading anything but a declared table or a virtual one")
	}
	if row := r.over(fields); n.Filter != nil {
		p = row.where(p, ir.Conjuncts(row.condition(n.Filter)))
	}
	if mask := n.Projection.GetSelect(); mask != nil {
		all := fields
		fields = nil
		for _, item := range mask.StructItems {
			if fields = append(fields, at(all, item.Field, "field")); item.Child != nil {
				unsupported("a projection of nested fields")
			}
		}
	}
	return r.Select(p, fields...)
}

// findName prefers the exact spelling, and otherwise takes another case: Calcite writes capitals.
func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (r *reader) table(path []string) *ir.Table {
	if len(path) == 0 {
		malformed("a table has no name")
	}
	var declared []string
	if r.catalog != nil {
		declared = r.catalog.Names()
	}
	for _, name := range []string{strings.Join(path, "."), path[len(path)-1]} {
		if i := findName(declared, name); i >= 0 {
			if t := must(r.catalog.Table(declared[i])); t != nil && !t.Metric {
				return t
			}
		}
	}
	panic(failure{sqlstate.UndefinedTable.Errorf("the plan reads the table %q, which is not declared", strings.Join(path, "."))})
}

// namedTable finds the plan's columns by name, and casts those that the file has as another type.
func (r *reader) namedTable(path []string, schema *pb.NamedStruct) (*logical.Plan, []ir.Expr) {
	t, types := r.table(path), schema.GetStruct().GetTypes()
	if len(types) != len(schema.GetNames()) {
		unsupported("a table with nested columns")
	}
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	p, fields := r.Leaf(ir.ScanAll(t)), make([]ir.Expr, len(types))
	for i, name := range schema.GetNames() {
		c := findName(names, name)
		if c < 0 {
			panic(failure{sqlstate.UndefinedColumn.Errorf("the plan reads the column %q, which table %q lacks", name, t.Name)})
		}
		fields[i] = p.Columns[c]
		// Our plans mark unsigned integers as a variation, and cast them to a type that holds them.
		unsigned := r.ours && types[i].GetI16().GetTypeVariationReference()+types[i].GetI32().GetTypeVariationReference()+types[i].GetI64().GetTypeVariationReference() > 0
		if wanted := r.knownType(types[i]); wanted.Kind != ir.Unknown && !unsigned {
			fields[i] = must(typing.Cast(fields[i], wanted))
		}
	}
	return p, fields
}

//nolint:staticcheck // producers still write the deprecated form
func (r *reader) virtualTable(table *pb.ReadRel_VirtualTable, schema *pb.NamedStruct) *logical.Plan {
	var types []ir.Type
	for _, t := range schema.GetStruct().GetTypes() {
		types = append(types, r.typ(t))
	}
	var rows [][]ir.Value
	add := func(cells []ir.Expr) {
		if len(cells) != len(types) {
			malformed("a row of a virtual table has %d fields, not %d", len(cells), len(types))
		}
		row := make([]ir.Value, len(cells))
		for i, e := range cells {
			var constant bool
			if row[i], constant = ir.ConstOf(typing.InZone(must(typing.Cast(e, types[i])), time.UTC)); !constant {
				unsupported("a virtual table whose rows are not literals of its types")
			}
		}
		rows = append(rows, row)
	}
	for _, row := range table.Values {
		var cells []ir.Expr
		for _, l := range row.Fields {
			cells = append(cells, r.literal(l))
		}
		add(cells)
	}
	for _, row := range table.Expressions {
		add(r.over(nil).exprs(row.Fields))
	}
	return r.Values(types, rows)
}

var joinTypes = map[ir.JoinKind][]pb.JoinRel_JoinType{ // as it is, and with its sides swapped
	ir.InnerJoin:  {pb.JoinRel_JOIN_TYPE_INNER},
	ir.FullJoin:   {pb.JoinRel_JOIN_TYPE_OUTER},
	ir.LeftJoin:   {pb.JoinRel_JOIN_TYPE_LEFT, pb.JoinRel_JOIN_TYPE_RIGHT},
	ir.SemiJoin:   {pb.JoinRel_JOIN_TYPE_LEFT_SEMI, pb.JoinRel_JOIN_TYPE_RIGHT_SEMI},
	ir.AntiJoin:   {pb.JoinRel_JOIN_TYPE_LEFT_ANTI, pb.JoinRel_JOIN_TYPE_RIGHT_ANTI},
	ir.SingleJoin: {pb.JoinRel_JOIN_TYPE_LEFT_SINGLE, pb.JoinRel_JOIN_TYPE_RIGHT_SINGLE},
	ir.MarkJoin:   {pb.JoinRel_JOIN_TYPE_LEFT_MARK, pb.JoinRel_JOIN_TYPE_RIGHT_MARK},
}

func joinKind(t pb.JoinRel_JoinType) (kind ir.JoinKind, swapped bool) {
	for kind, types := range joinTypes {
		if i := slices.Index(types, t); i >= 0 {
			return kind, i == 1
		}
	}
	unsupported("the join type %s", t)
	return 0, false
}

func (r *reader) join(n *pb.JoinRel) *logical.Plan {
	kind, swapped := joinKind(n.GetType())
	left, right := r.rel(n.Left), r.rel(n.Right)
	both := slices.Concat(left.Columns, right.Columns)
	row := r.over(append(left.Refs(), right.Refs()...))
	j := logical.Join{Kind: kind, Mark: r.Column(ir.Bool.Type())}
	after := n.PostJoinFilter
	if n.Expression != nil {
		j.On = []ir.Expr{row.condition(n.Expression)}
	}
	if r.dataFusion && after != nil {
		// It writes the part of ON that is no equality there.
		j.On, after = append(j.On, row.condition(after)), nil
	}
	if len(row.pending) > 0 {
		unsupported("a subquery in a join's condition")
	}
	if kind == ir.MarkJoin && !r.dataFusion && !r.ours {
		// The standard mark is NULL where a condition is. DataFusion's never is, and we ask only whether it is true.
		j.On, j.Test = nil, ir.AllOf(j.On...)
	}
	if swapped {
		left, right = right, left
	}
	p := j.Of(left, right)
	if kind.GivesRight() {
		p = logical.Keep(p, both)
	}
	if after != nil {
		return r.filter([]*logical.Plan{p}, after)
	}
	return p
}

var setOps = map[pb.SetRel_SetOp]logical.SetOp{
	pb.SetRel_SET_OP_UNION_ALL:                 {Kind: ir.Union, All: true},
	pb.SetRel_SET_OP_UNION_DISTINCT:            {Kind: ir.Union},
	pb.SetRel_SET_OP_INTERSECTION_MULTISET_ALL: {Kind: ir.Intersect, All: true},
	pb.SetRel_SET_OP_INTERSECTION_MULTISET:     {Kind: ir.Intersect},
	pb.SetRel_SET_OP_MINUS_PRIMARY_ALL:         {Kind: ir.Except, All: true},
	pb.SetRel_SET_OP_MINUS_PRIMARY:             {Kind: ir.Except},
}

func (r *reader) set(n *pb.SetRel) *logical.Plan {
	op, ok := setOps[n.GetOp()]
	if n.GetOp() == pb.SetRel_SET_OP_INTERSECTION_PRIMARY && len(n.Inputs) == 2 {
		op, ok = logical.SetOp{Kind: ir.Intersect}, true
	}
	if !ok || len(n.Inputs) == 0 {
		unsupported("the set operation %s of %d inputs", n.GetOp(), len(n.GetInputs()))
	}
	left := r.rel(n.Inputs[0])
	for _, input := range n.Inputs[1:] {
		right := r.rel(input)
		lefts, rights := left.Refs(), right.Refs()
		if len(lefts) != len(rights) {
			malformed("the inputs of a set operation have %d and %d columns", len(lefts), len(rights))
		}
		op.Columns = nil
		for i := range lefts {
			pair := must(typing.Common("set operation", lefts[i], rights[i]))
			lefts[i], rights[i], op.Columns = pair[0], pair[1], append(op.Columns, r.Column(pair[0].Type()))
		}
		left = op.Of(r.Select(left, lefts...), r.Select(right, rights...))
	}
	return left
}
