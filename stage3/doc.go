// Package stage3 chooses the states to build. It minimizes
//
//	Σ frequency × cost to answer + Σ cost to maintain
//
// with the states' bytes within the budget and each query's guarantee within its accuracy. Asking
// the upstream, or scanning the table, is always a choice, so a state that does not pay for its own
// upkeep is not built. That is facility location with a knapsack: a greedy start and a local search
// find a plan, and a linear relaxation bounds how far from the best it can be.
package stage3
