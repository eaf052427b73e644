package ir

import "fmt"

// Kind is a type without its parameters. The comments give each kind's Arrow layout in the engine.
type Kind uint8

// The kinds. Narrow numbers are held wide, and checked or rounded where they are produced.
const (
	Unknown     Kind = iota // a NULL not yet given a type; never in a lowered plan
	Bool                    // boolean
	Int16                   // int64
	Int32                   // int64
	Int64                   // int64
	Float32                 // float64
	Float64                 // float64
	Decimal                 // decimal64 up to 18 digits, decimal128 above
	Text                    // utf8, ordered by bytes
	JSON                    // utf8
	Date                    // date32
	Timestamp               // timestamp[us]
	TimestampTZ             // timestamp[us], in UTC
	Interval                // month_day_nano_interval
	Labels                  // utf8: a label set's canonical text, so equal sets are equal strings
	Summary                 // binary: an encoded summary
	Numeric                 // utf8: a numeric whose values each have their own scale
	Time                    // int64: microseconds since midnight
	Array                   // utf8: of one dimension, as PostgreSQL writes it in UTC
	OID                     // int64: an identifier in PostgreSQL's catalog
)

var kindNames = [...]string{
	"unknown", "boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric", "text",
	"jsonb", "date", "timestamp", "timestamptz", "interval", "labels", "summary", "numeric", "time", "array", "oid",
}

func (k Kind) String() string { return kindNames[k] }

// Type returns the kind as a type. A decimal needs [DecimalType] instead.
func (k Kind) Type() Type { return Type{Kind: k} }

// IsInteger reports whether k is one of the integer kinds.
func (k Kind) IsInteger() bool { return k >= Int16 && k <= Int64 || k == OID }

// HoldsEvery reports whether k is an integer kind that has every value of another.
func (k Kind) HoldsEvery(integer Kind) bool {
	if k == OID || integer == OID {
		return k == integer || k == Int64
	}
	return k.IsInteger() && k >= integer
}

// IsFloat reports whether k is one of the float kinds.
func (k Kind) IsFloat() bool { return k == Float32 || k == Float64 }

// IsNumeric reports whether k is an integer, float, decimal or numeric.
func (k Kind) IsNumeric() bool { return k >= Int16 && k <= Decimal || k == Numeric || k == OID }

// IsTimestamp reports whether k is a timestamp, with or without a zone.
func (k Kind) IsTimestamp() bool { return k == Timestamp || k == TimestampTZ }

// MaxPrecision is the most digits that a decimal holds.
const MaxPrecision = 38

// Type is the type of a column or an expression. Types compare with ==.
type Type struct {
	Kind             Kind
	Precision, Scale uint8 // decimals only
	Element          Kind  // arrays only
}

// DecimalType returns the type of exact numbers with that many digits, scale of them after the point.
func DecimalType(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: uint8(min(precision, MaxPrecision)), Scale: uint8(min(scale, MaxPrecision))}
}

// ArrayOf returns the type of arrays of t, which is no array. In one, a decimal is a numeric and labels are a text.
func ArrayOf(t Type) Type {
	switch t.Kind {
	case Decimal:
		t.Kind = Numeric
	case Labels:
		t.Kind = Text
	}
	return Type{Kind: Array, Element: t.Kind}
}

func (t Type) String() string {
	if t.Kind == Array {
		return t.Element.String() + "[]"
	}
	if t.Kind == Decimal {
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	}
	return t.Kind.String()
}

// Column describes one column of a relation.
type Column struct {
	Name    string // a table's name for it, kept for printing; empty when computed
	Type    Type
	NotNull bool // proved never to be NULL
}

// Schema is a relation's columns, in order.
type Schema []Column

// Ref returns a reference to column i.
func (s Schema) Ref(i int) *Ref { return NewRef(i, s[i].Type) }

// Refs returns a reference to each column.
func (s Schema) Refs() []Expr {
	refs := make([]Expr, len(s))
	for i := range s {
		refs[i] = s.Ref(i)
	}
	return refs
}

// Query is a plan with the names that its user gave the result's columns.
type Query struct {
	Root  Node
	Names []string
}
