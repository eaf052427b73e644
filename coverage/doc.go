// Package coverage decides whether a state can answer a subplan, and with what left to do.
//
// A subplan is split into a base, which is the subplan with its projections and key predicates
// taken out, and a selection, which is those predicates. A state answers a subplan when their
// bases are the same, perhaps after a roll-up to fewer keys, the subplan's selection lies inside
// the state's, and the difference reads only what the state kept. What cannot be proved is no.
package coverage
