// Package summaries holds the mergeable states of aggregates: small exact accumulators, which the
// engine keeps by value, and the families behind [Summary], which are sized from an error bound.
// It does no I/O, and the same updates in the same order give the same summary.
package summaries
