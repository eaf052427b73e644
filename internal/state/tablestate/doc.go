// Package tablestate builds the states of SQL tables, and answers queries from them.
//
// A state's contents are the rows of its definition, with each summary as its encoding. Contents
// never change: rows that are appended to a table give new contents.
package tablestate
