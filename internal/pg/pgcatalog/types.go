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
	ArrayOID    uint32 // of its arrays
	Size        int16  // in bytes, or -1 if that varies
	short, name string // in pg_type, and in SQL
}

var types = map[ir.Kind]Type{
	ir.Bool: {pgtype.BoolOID, pgtype.BoolArrayOID, 1, "bool", "boolean"}, ir.Int16: {pgtype.Int2OID, pgtype.Int2ArrayOID, 2, "int2", "smallint"},
	ir.Int32: {pgtype.Int4OID, pgtype.Int4ArrayOID, 4, "int4", "integer"}, ir.Int64: {pgtype.Int8OID, pgtype.Int8ArrayOID, 8, "int8", "bigint"},
	ir.Float32: {pgtype.Float4OID, pgtype.Float4ArrayOID, 4, "float4", "real"}, ir.Float64: {pgtype.Float8OID, pgtype.Float8ArrayOID, 8, "float8", "double precision"},
	ir.Decimal: {pgtype.NumericOID, pgtype.NumericArrayOID, -1, "numeric", "numeric"}, ir.Text: {pgtype.TextOID, pgtype.TextArrayOID, -1, "text", "text"}, ir.JSON: {pgtype.JSONBOID, pgtype.JSONBArrayOID, -1, "jsonb", "jsonb"},
	ir.Date: {pgtype.DateOID, pgtype.DateArrayOID, 4, "date", "date"}, ir.Interval: {pgtype.IntervalOID, pgtype.IntervalArrayOID, 16, "interval", "interval"},
	ir.Time:        {pgtype.TimeOID, pgtype.TimeArrayOID, 8, "time", "time without time zone"},
	ir.Timestamp:   {pgtype.TimestampOID, pgtype.TimestampArrayOID, 8, "timestamp", "timestamp without time zone"},
	ir.TimestampTZ: {pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, 8, "timestamptz", "timestamp with time zone"},
}

// TypeOf returns the type that clients see. A kind that PostgreSQL lacks is a text.
func TypeOf(t ir.Type) Type {
	switch t.Kind {
	case ir.Numeric:
		return types[ir.Decimal]
	case ir.Array:
		element := TypeOf(t.Element.Type())
		return Type{OID: element.ArrayOID, Size: -1, short: "_" + element.short, name: element.name + "[]"}
	}
	return cmp.Or(types[t.Kind], types[ir.Text])
}

// TypeWithOID returns the type that a client means, or the Unknown one.
func TypeWithOID(oid uint32) ir.Type {
	switch oid {
	case pgtype.NumericOID:
		return ir.Numeric.Type()
	case pgtype.VarcharArrayOID, pgtype.NameArrayOID, pgtype.BPCharArrayOID:
		return ir.ArrayOf(ir.Text.Type())
	}
	for kind, t := range types {
		switch oid {
		case t.OID:
			return kind.Type()
		case t.ArrayOID:
			return ir.ArrayOf(kind.Type())
		}
	}
	return ir.Type{}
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
