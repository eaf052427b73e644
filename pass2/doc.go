// Package pass2 proposes the states that a workload's queries could share. It only proposes:
// coverage decides which query each state can answer, and Stage 3 which ones are worth having.
//
// It takes Pass 1's candidates of every query, and each state names the rules behind it. One search
// finds the sets of aggregates that are worth sharing, in both languages.
//
// Below a shared aggregate goes only what every consumer applies. A consumer's own predicate goes
// below only in a copy, which is another, unshared candidate.
package pass2
