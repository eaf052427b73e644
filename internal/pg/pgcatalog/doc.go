// Package pgcatalog defines the part of PostgreSQL's pg_catalog and information_schema that psql and
// Grafana read: the tables, their rows for a set of declared tables, and the functions over them.
package pgcatalog
