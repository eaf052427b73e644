// Package tpch measures the optimizer on TPC-H: the plain queries beside plans written by hand, beside
// themselves with each pass switched off, and beside DuckDB on the same Parquet files.
package tpch
