package substrait

import (
	"github.com/apache/arrow-go/v18/arrow"
	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"

	"github.com/asapd/asapd/ir"
)

// Storage has the types of the tables' columns as a consumer finds them, where they are known. A consumer
// may insist on those, while the IR holds, for one, all of a file's integers in 64 bits.
type Storage map[string][]arrow.DataType

// scan names only the columns that are read. The condition is a relation of its own, since some
// consumers ignore that of a read.
func (w *writer) scan(n *ir.Scan) *pb.Rel {
	if n.Table.Metric {
		unsupported("a query that reads a metric")
	}
	var schema ir.Schema
	read, position, stored := ColumnsRead(n), map[int]int{}, w.storage[n.Table.Name]
	for i, c := range read {
		schema, position[c] = append(schema, n.Table.Columns[c]), i
	}
	base, fields, converts := writeSchema(schema), w.exprList(schema.Refs()), false
	for i, c := range read {
		if stored != nil && stored[c] != nil {
			if t := storedType(stored[c]); t != nil {
				base.Struct.Types[i], fields[i], converts = t, writeCast(fields[i], schema[i].Type), true
			}
		}
	}
	rel := &pb.Rel{RelType: &pb.Rel_Read{Read: &pb.ReadRel{
		Common: direct(), BaseSchema: base, ReadType: &pb.ReadRel_NamedTable_{NamedTable: &pb.ReadRel_NamedTable{Names: []string{n.Table.Name}}},
	}}}
	if converts {
		rel = project(rel, len(read), fields)
	}
	if n.Where != nil {
		rel = w.filter(rel, ir.Remap(n.Where, func(c int) int { return position[c] }))
	}
	given, same := make([]ir.Expr, len(n.Columns)), len(n.Columns) == len(read)
	for i, c := range n.Columns {
		given[i], same = schema.Ref(position[c]), same && position[c] == i
	}
	if same {
		return rel
	}
	return project(rel, len(read), w.exprList(given))
}

// ColumnsRead returns the columns of its table that a written scan names.
func ColumnsRead(n *ir.Scan) ir.Columns {
	read := ir.ColumnsOf(n.Where)
	for _, c := range n.Columns {
		read = read.Union(ir.Columns{c})
	}
	return read
}

// storedType returns nil for a type that is written as the IR's own.
func storedType(t arrow.DataType) *pb.Type {
	const nullable = pb.Type_NULLABILITY_NULLABLE
	const unsigned, large, view = 1, 1, 2 // DataFusion's variations, which it does not declare
	var variation uint32
	if arrow.IsUnsignedInteger(t.ID()) {
		variation = unsigned
	}
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return storedType(t.ValueType)
	case *arrow.Int8Type, *arrow.Uint8Type:
		return &pb.Type{Kind: &pb.Type_I8_{I8: &pb.Type_I8{Nullability: nullable, TypeVariationReference: variation}}}
	case *arrow.Int16Type, *arrow.Uint16Type:
		return &pb.Type{Kind: &pb.Type_I16_{I16: &pb.Type_I16{Nullability: nullable, TypeVariationReference: variation}}}
	case *arrow.Int32Type, *arrow.Uint32Type:
		return &pb.Type{Kind: &pb.Type_I32_{I32: &pb.Type_I32{Nullability: nullable, TypeVariationReference: variation}}}
	case *arrow.Uint64Type:
		return &pb.Type{Kind: &pb.Type_I64_{I64: &pb.Type_I64{Nullability: nullable, TypeVariationReference: variation}}}
	case *arrow.LargeStringType:
		return &pb.Type{Kind: &pb.Type_String_{String_: &pb.Type_String{Nullability: nullable, TypeVariationReference: large}}}
	case *arrow.StringViewType:
		return &pb.Type{Kind: &pb.Type_String_{String_: &pb.Type_String{Nullability: nullable, TypeVariationReference: view}}}
	case *arrow.Float32Type:
		return writeType(ir.Float32.Type())
	case *arrow.TimestampType:
		switch digits := 3 * int32(t.Unit); {
		case t.Unit == arrow.Microsecond:
		case t.TimeZone == "":
			return &pb.Type{Kind: &pb.Type_PrecisionTimestamp_{PrecisionTimestamp: &pb.Type_PrecisionTimestamp{Nullability: nullable, Precision: digits}}}
		default:
			return &pb.Type{Kind: &pb.Type_PrecisionTimestampTz{PrecisionTimestampTz: &pb.Type_PrecisionTimestampTZ{Nullability: nullable, Precision: digits}}}
		}
	}
	return nil
}

func writeCast(e *pb.Expression, t ir.Type) *pb.Expression {
	return &pb.Expression{RexType: &pb.Expression_Cast_{Cast: &pb.Expression_Cast{Type: writeType(t), Input: e, FailureBehavior: pb.Expression_Cast_FAILURE_BEHAVIOR_THROW_EXCEPTION}}}
}
