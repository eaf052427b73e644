// Package typing resolves SQL's operators, functions and casts as PostgreSQL does, and spells out
// every coercion.
//
// A quoted literal, a NULL or a placeholder is [ir.Unknown] until its use decides, or [Erase] makes it
// a text. A numeric is an [ir.Decimal] where its scale is known before the query runs, which is fast,
// and otherwise an [ir.Numeric].
package typing
