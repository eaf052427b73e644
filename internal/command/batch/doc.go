// Package batch answers each query of a workload once, through the states that the planner chooses
// for doing so, and writes the answers as files.
package batch
