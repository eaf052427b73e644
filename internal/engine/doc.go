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
package engine
