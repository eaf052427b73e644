// Package pgtime is PostgreSQL's calendar arithmetic, for a session whose time zone is UTC.
//
// A timestamp is microseconds, and a date days, since 1970-01-01 in the proleptic Gregorian calendar.
// There are no infinite ones.
package pgtime
