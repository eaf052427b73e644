// Package clickhouse reads tables of a ClickHouse server, and has the server do as much of a plan as
// it can with PostgreSQL's meaning: filters, aggregates or their parts, and limits.
//
// A [Table] is what one inspection of the server found. Inspections of a MergeTree also tell which stretches of
// time have changed between them, since its parts never change: they only come and go.
package clickhouse
