// Package groupby times a group-by that reads every column of 50 million Parquet rows, beside DuckDB.
package groupby
