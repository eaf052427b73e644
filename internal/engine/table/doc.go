// Package table is the contract between the engine and whatever it scans.
//
// A scan is cut into morsels, which workers read side by side. A morsel is read a batch at a time
// and a column at a time, so the engine can decode a filter's columns first and the others only
// for the rows that pass.
package table
