// Package planning times the planner on large workloads, and checks that it always gives the same plan.
package planning
