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
	category    string
	element     uint32 // of an array
}

func scalar(oid, arrayOID uint32, size int16, category, short, name string) Type {
	return Type{OID: oid, ArrayOID: arrayOID, Size: size, category: category, short: short, name: name}
}

var types = map[ir.Kind]Type{
	ir.Bool:        scalar(pgtype.BoolOID, pgtype.BoolArrayOID, 1, "B", "bool", "boolean"),
	ir.Int16:       scalar(pgtype.Int2OID, pgtype.Int2ArrayOID, 2, "N", "int2", "smallint"),
	ir.Int32:       scalar(pgtype.Int4OID, pgtype.Int4ArrayOID, 4, "N", "int4", "integer"),
	ir.Int64:       scalar(pgtype.Int8OID, pgtype.Int8ArrayOID, 8, "N", "int8", "bigint"),
	ir.OID:         scalar(pgtype.OIDOID, pgtype.OIDArrayOID, 4, "N", "oid", "oid"),
	ir.Float32:     scalar(pgtype.Float4OID, pgtype.Float4ArrayOID, 4, "N", "float4", "real"),
	ir.Float64:     scalar(pgtype.Float8OID, pgtype.Float8ArrayOID, 8, "N", "float8", "double precision"),
	ir.Decimal:     scalar(pgtype.NumericOID, pgtype.NumericArrayOID, -1, "N", "numeric", "numeric"),
	ir.Text:        scalar(pgtype.TextOID, pgtype.TextArrayOID, -1, "S", "text", "text"),
	ir.JSON:        scalar(pgtype.JSONBOID, pgtype.JSONBArrayOID, -1, "U", "jsonb", "jsonb"),
	ir.Date:        scalar(pgtype.DateOID, pgtype.DateArrayOID, 4, "D", "date", "date"),
	ir.Interval:    scalar(pgtype.IntervalOID, pgtype.IntervalArrayOID, 16, "T", "interval", "interval"),
	ir.Time:        scalar(pgtype.TimeOID, pgtype.TimeArrayOID, 8, "D", "time", "time without time zone"),
	ir.Timestamp:   scalar(pgtype.TimestampOID, pgtype.TimestampArrayOID, 8, "D", "timestamp", "timestamp without time zone"),
	ir.TimestampTZ: scalar(pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, 8, "D", "timestamptz", "timestamp with time zone"),
}

// otherSpellings are types that no column has, but that a cast or a parameter may name.
var otherSpellings = []Type{
	scalar(pgtype.NameOID, pgtype.NameArrayOID, nameBytes, "S", "name", "name"),
	scalar(pgtype.VarcharOID, pgtype.VarcharArrayOID, -1, "S", "varchar", "character varying"),
	scalar(pgtype.JSONOID, pgtype.JSONArrayOID, -1, "U", "json", "json"),
}

func (t Type) array() Type {
	return Type{OID: t.ArrayOID, Size: -1, short: "_" + t.short, name: t.name + "[]", category: "A", element: t.OID}
}

// TypeOf returns the type that clients see. A kind that PostgreSQL lacks is a text.
func TypeOf(t ir.Type) Type {
	switch t.Kind {
	case ir.Numeric:
		return types[ir.Decimal]
	case ir.Array:
		return TypeOf(t.Element.Type()).array()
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

// listedTypes returns the rows of pg_type.
func listedTypes() []Type {
	var all []Type
	for _, t := range slices.AppendSeq(slices.Clone(otherSpellings), maps.Values(types)) {
		all = append(all, t, t.array())
	}
	slices.SortFunc(all, func(a, b Type) int { return cmp.Compare(a.OID, b.OID) })
	return all
}

func (t Type) collation() int {
	if t.category == "S" || t.element == pgtype.TextOID {
		return collationOID
	}
	return 0
}

// storage returns the letter for how PostgreSQL would store the type, which psql shows.
func (t Type) storage() string {
	switch {
	case t.Size > 0:
		return "p"
	case t.OID == pgtype.NumericOID:
		return "m"
	}
	return "x"
}
