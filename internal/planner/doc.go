// Package planner runs the stages in order, and routes a request through the plan that they give.
// It is the one entry point of every command.
package planner
