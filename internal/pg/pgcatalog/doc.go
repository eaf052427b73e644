// Package pgcatalog defines the part of PostgreSQL's pg_catalog and information_schema that clients
// read: the tables, their rows for a set of declared tables, and the functions over them.
//
// Each table has all of PostgreSQL 15's columns. One that describes what asapd lacks, such as indexes, is empty.
package pgcatalog
