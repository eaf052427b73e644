// Package timeseries keeps a plan's states current, and answers PromQL from them.
//
// One goroutine owns all change: each call of [Maintainer.Step] does one piece of work and publishes
// a new immutable view. A request reads one view, so its states are all from one feed cycle, and it
// takes no lock. All work is idempotent: whatever is missing, for whatever reason, is found by
// looking at the contents and filled by running the state's definition again.
//
// That is also how changed history is mended: what was read from it is dropped. Callers may drop
// contents at any time, and a drop beats the piece of work that is in flight.
package timeseries
