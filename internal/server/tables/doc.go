// Package tables answers SQL over tables that grow, from states that follow them.
//
// Each state records the version of each table that it was fed from. A request takes one version of
// every table, has the states that merge take in the rows that they lack, and reads only states that
// are then at those versions. So an answer never mixes two versions, and shows every acknowledged append.
//
// A table of ClickHouse has no versions to read. A request inspects it first, has the panes that
// changed computed again, and so shows every row that was there when it came. A table of PostgreSQL
// is followed in the same way, but an inspection serves for the staleness, and what no state answers is
// [Declined], for the server itself to answer.
package tables
