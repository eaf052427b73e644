// Package sqltest checks SQL from text to rows, against answers that other databases gave.
//
// Its tests run recorded cases, TPC-H beside DuckDB, and random queries beside PostgreSQL. Every query
// goes through each of the modes in modes_test.go, which is where a rewrite of plans joins in. The
// generator and the comparison need no server, and are exported for property tests elsewhere.
package sqltest
