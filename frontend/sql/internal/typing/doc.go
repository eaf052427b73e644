// Package typing resolves SQL's operators, functions and casts as PostgreSQL does, and spells out
// every coercion.
//
// It uses two types that a lowered plan never holds. A quoted literal, a NULL or a placeholder is
// [ir.Unknown] until its use decides. A numeric whose scale is not known before the query runs is
// [Inexact]. [Erase] removes both.
package typing
