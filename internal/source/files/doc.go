// Package files reads Parquet, CSV, NDJSON and Arrow files as tables.
//
// Open settles a table's files and columns; every scan then streams them again. Whatever had to be
// decided on the way (a skipped title, a column kept as text) is in the table's Notes. The rules are
// in docs/tables.md.
package files
