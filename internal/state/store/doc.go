// Package store holds the contents of states. Contents are immutable: a change gives new contents
// that share what did not change, so a reader needs no lock and sees one feed cycle throughout.
// Times are milliseconds since 1970.
package store
