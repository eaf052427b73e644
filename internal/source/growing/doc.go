// Package growing keeps a table whose rows change: the declared files as they come and go, which are
// only ever read, and the rows that were appended, of which it holds the only copy.
//
// A [Version] never changes, so whoever holds one sees one set of rows. Versions that differ only by
// new rows are linked, which lets a state catch up by reading those rows alone.
package growing
