// Package pgwire serves SQL over PostgreSQL's wire protocol, version 3.0.
//
// Queries go to package live. What clients send around them (SET, BEGIN, cursors, COPY, calls that describe
// the server) is answered here. Nothing can be written, so a transaction is only a status.
package pgwire
