// Package promtest holds the tests that compare the whole PromQL path with Prometheus: with its
// engine in this process, and under the build tag "servers" with real ones.
package promtest
