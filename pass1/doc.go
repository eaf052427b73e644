// Package pass1 rewrites one query, PromQL or SQL, under the equivalence that package ir defines.
//
// [Normalize] applies the rewrites that are always a gain, in the order of one table, until the plan
// stops changing. [Explore] adds the candidates: rewrites that change what a state would hold, so that
// the original stays beside them and Stage 3 chooses.
//
// A rule declines unless it can prove its rewrite, and an operator blocks every rule that does not
// name it. Plans are DAGs: each pass visits a node once, however many consumers it has. A relation on
// a grid runs folded, a row for each series, so only predicates on labels move there.
package pass1
