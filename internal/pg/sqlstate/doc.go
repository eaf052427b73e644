// Package sqlstate gives errors the five-character codes by which PostgreSQL's clients tell them apart.
package sqlstate
