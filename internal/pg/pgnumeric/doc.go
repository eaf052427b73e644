// Package pgnumeric is PostgreSQL's numeric without a declared scale: each value has its own.
//
// Package apd does the arithmetic. This one decides how many decimal places a result gets, as
// PostgreSQL 15 does, so that both give the same digits.
package pgnumeric
