// Package engine executes plans.
//
// A plan runs as pipelines, one after another. Each starts at a table, or at the finished result of an
// operator that needs all its input (an aggregate, a sort, a join's build side). Its workers take
// morsels of that source and push each batch through private copies of the streaming operators above.
// Morsels are numbered, so a consumer that cares gets the rows in the source's order.
//
// Each operator tells its input which columns it reads, and a join also tells which keys it can match,
// so a scan decodes little that would be thrown away. A node with several consumers runs once and is
// kept; only a plain scan is read again instead.
//
// A run has a lease on a pool of memory, and each operator that holds rows has an account in it. An
// operator whose account is full spills, always before it has given a row. A sort writes sorted runs and
// merges them. An aggregate, a join and a window divide their input by a hash of their keys, and run
// again over each partition. What no key divides is refused, or for a join done a slice at a time.
package engine
