// Package ir is the one representation that PromQL and SQL lower into: immutable relational
// operators over typed expressions. It does no I/O and reads no clock.
//
// # Identity
//
// Columns are referred to by position. Every node and expression has an [ID], a hash of its
// structure without names, so two lowerings of the same thing are the same node. Key maps by ID,
// never by pointer: that is what keeps a walk over a DAG of depth 40 at 40 steps. A node that
// several consumers name is evaluated once, which is how a CTE that calls random() shows all its
// readers the same rows; separate calls of a volatile function differ in [Call.Site].
//
// A node is a struct literal sealed by its Build method, and is not changed afterwards. To vary
// one, copy it, set the field, and call Build again.
//
// # PromQL
//
// An instant vector is the relation (labels, t, value), with t on the grid of instants that the
// request names. A scalar is the same with empty labels and a row at every instant. [Sample]
// turns raw samples into such a relation; everything above it is ordinary relational algebra.
// The grid is a parameter: [WithGrid] and a subquery set it for the nodes below them.
//
// # Equivalence
//
// The reference for PromQL is the upstream Prometheus, and for SQL it is PostgreSQL. Two answers
// are equal when the reference could have given either: floats agree to 1e-9 of their operands,
// rows tied at a top-k cut are interchangeable, rounding may decide a threshold, and errors match
// by status and kind.
//
//  1. If a plan succeeds, every exact rewrite gives the same rows, in the same order where the
//     query orders them. No rewrite introduces an error.
//  2. If a plan fails, so do its rewrites. No filter crosses, and no pruning removes, anything
//     with the [Raises] trait. Name, type and shape errors are raised at lowering.
//  3. Some errors may vanish: resource limits, [Overflows] (but such a predicate never moves to
//     where it sees more rows), a bad cell that nothing reads, and input that is never decoded.
//  4. Within one filter, conjuncts that cannot raise run first; the others run in written order
//     on the rows that are left.
package ir
