// Package batch times asapd run on a dashboard's percentiles and distinct counts, beside DuckDB
// answering the same queries one by one.
package batch
