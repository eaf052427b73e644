// Package pgtime is PostgreSQL's calendar arithmetic. It works in UTC unless it is given a zone.
//
// A timestamp is microseconds, and a date days, since 1970-01-01 in the proleptic Gregorian calendar.
// There are no infinite ones.
package pgtime
