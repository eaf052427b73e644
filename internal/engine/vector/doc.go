// Package vector holds the columns that flow between the engine's operators.
//
// A Vector is a plain Go slice of one of seven element types, so a kernel is a loop over slices.
// Numbers have Arrow's layout and cross to and from Arrow without a copy. Text is held as Go
// strings, so that filters, joins and sorts move a header and never the bytes.
//
// A vector knows nothing of SQL types: integers, dates (days), timestamps (microseconds) and
// decimals of up to 18 digits (unscaled) are all int64.
//
// Whoever produces a vector reuses it for the next batch, so a consumer that keeps values copies
// them with Append. The bytes of a string are never overwritten.
package vector
