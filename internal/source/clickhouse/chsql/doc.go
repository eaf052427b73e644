// Package chsql writes the IR as ClickHouse's SQL, where that keeps PostgreSQL's meaning. It refuses the rest.
//
// Few of ClickHouse's own types take part in a computation. A timestamp is its microseconds, a date
// its days and a decimal its digits, each as a signed integer, so that no time zone, calendar limit
// or rule of scale can differ. Each number carries a bound on its size, which tells how wide an
// integer its arithmetic needs, and whether the result has to be checked.
package chsql
