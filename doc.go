// Package asapd plans, explains and runs a workload of PromQL and SQL queries.
//
// Describe the queries with package workload, or read them from files with [workload.Load]. [Open]
// connects them to their upstream and their tables. The [Planner] that it returns chooses the states
// to build, shows how it came to them, and answers each query through them.
package asapd
