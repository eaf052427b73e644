// Package promql lowers PromQL into the IR, and spells lowered plans as PromQL again.
//
// Every subexpression becomes a relation of [ir.VectorSchema]. What cannot be lowered with the
// upstream's exact meaning becomes an [ir.Opaque] node that holds its text, so nothing is dropped.
package promql
