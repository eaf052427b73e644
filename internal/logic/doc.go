// Package logic holds what every stage must agree on about predicates: the prover, which says when
// some conditions imply another, and the fences, which say what a predicate may not be moved across.
// What cannot be proved is no.
package logic
