// Package pgparse is PostgreSQL's own parser and scanner, with or without cgo.
package pgparse
