// Package sql lowers a PostgreSQL query to the IR.
//
// PostgreSQL's own parser reads the text, and names, types and NULLs have PostgreSQL's meaning, in the C
// collation and UTC. Lowering does two things beyond translation, so that a plan can run as it is: it
// turns correlated subqueries into joins, and equalities in WHERE into join conditions. Everything
// else is left to the passes.
//
// A query reaches only the tables of the catalog that it is given. What is not supported is refused by
// name, as an [*Error] with its position.
package sql
