// Package events times SQL panels over a month of events against DuckDB, and appends to their table.
package events
