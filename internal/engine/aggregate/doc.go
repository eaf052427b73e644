// Package aggregate computes aggregate functions for many groups at once, with PostgreSQL's meaning.
//
// Groups are numbered from 0 by the caller. Each worker fills an [Accumulator] of its own, and they
// are merged at the end. A new function is one row in the table of accumulator.go.
package aggregate
