package pgcatalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/ir"
)

// Type is one of PostgreSQL's types.
type Type struct {
	OID         uint32
	Size        int16  // in bytes, or -1 if that varies
	short, name string // in pg_type, and in SQL
}

var types = map[ir.Kind]Type{
	ir.Bool: {pgtype.BoolOID, 1, "bool", "boolean"}, ir.Int16: {pgtype.Int2OID, 2, "int2", "smallint"},
	ir.Int32: {pgtype.Int4OID, 4, "int4", "integer"}, ir.Int64: {pgtype.Int8OID, 8, "int8", "bigint"},
	ir.Float32: {pgtype.Float4OID, 4, "float4", "real"}, ir.Float64: {pgtype.Float8OID, 8, "float8", "double precision"},
	ir.Decimal: {pgtype.NumericOID, -1, "numeric", "numeric"}, ir.Text: {pgtype.TextOID, -1, "text", "text"}, ir.JSON: {pgtype.JSONBOID, -1, "jsonb", "jsonb"},
	ir.Date: {pgtype.DateOID, 4, "date", "date"}, ir.Interval: {pgtype.IntervalOID, 16, "interval", "interval"},
	ir.Timestamp:   {pgtype.TimestampOID, 8, "timestamp", "timestamp without time zone"},
	ir.TimestampTZ: {pgtype.TimestamptzOID, 8, "timestamptz", "timestamp with time zone"},
}

// TypeOf returns the type that clients see. A kind that PostgreSQL lacks is a text.
func TypeOf(kind ir.Kind) Type {
	if kind == ir.Numeric {
		kind = ir.Decimal
	}
	return cmp.Or(types[kind], types[ir.Text])
}

func typesInOrder() []Type {
	return slices.SortedFunc(maps.Values(types), func(a, b Type) int { return cmp.Compare(a.OID, b.OID) })
}

func collationOf(t Type) int {
	if t.OID == pgtype.TextOID {
		return collationOID
	}
	return 0
}
