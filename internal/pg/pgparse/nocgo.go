//go:build !cgo

package pgparse

import (
	pgquery "github.com/wasilibs/go-pgquery"
	"github.com/wasilibs/go-pgquery/parser"
)

type parserError = parser.Error

// This is the same parser, as WebAssembly. It is compiled on its first use, which takes a second or two.
var parseText, scanText = pgquery.Parse, pgquery.Scan
