// Package files reads Parquet, CSV, NDJSON and Arrow files as tables. It is the only reader of those
// formats: [OpenBatch] reads an appended batch with it, and a [Follower] the files of a table that changes.
//
// Open settles a table's files and columns, for which it reads text to its end; every scan then streams
// them again. Whatever had to be decided on the way (a skipped title, a column kept as text) is in the
// table's Notes. The rules are in docs/tables.md.
package files
