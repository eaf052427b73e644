// Package calibrate fits Stage 3's cost constants to this machine and an upstream, by timing runs
// whose sizes the cost model knows.
package calibrate
