// Package keys numbers the distinct rows of some columns. Grouping, joins, set operations and IN
// lists are all built on it.
//
// Rows are equal as SQL groups them: NULL equals NULL, NaN equals NaN, and -0 equals 0. Each key is
// packed into 64-bit words (text as its number in a table of its own), so one open-addressing table
// serves every mix of types, and comparing keys follows no pointer.
package keys
