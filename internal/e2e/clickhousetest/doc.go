// Package clickhousetest holds the tests that compare the ClickHouse source and export with the engine,
// on a real ClickHouse.
package clickhousetest
