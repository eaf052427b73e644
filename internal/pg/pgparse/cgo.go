//go:build cgo

package pgparse

import (
	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
)

type parserError = parser.Error

var parseText, scanText = pg.Parse, pg.Scan
