// Package pgwire serves SQL over PostgreSQL's wire protocol, version 3.0.
//
// Queries go to package tables. What clients send around them (SET, BEGIN, cursors, COPY, calls that describe
// the server) is answered here. Nothing can be written, so a transaction is only a status.
//
// In front of a PostgreSQL, a session is a proxy instead: the client has a connection of its own to that
// server, which gets every message but those of the queries that states answer.
package pgwire
