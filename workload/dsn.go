package workload

import (
	"errors"
	"regexp"
)

// DSN is the address of a database server. It may hold a password, so it does not print.
type DSN string

func (DSN) String() string { return "<dsn>" }

// GoString implements [fmt.GoStringer].
func (d DSN) GoString() string { return d.String() }

// MarshalText implements [encoding.TextMarshaler].
func (d DSN) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

var scheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+]+://`)

// IsDSN tells a server's address from a path.
func IsDSN(text string) bool { return scheme.MatchString(text) }

func parseDSN(text string) (DSN, error) {
	if !IsDSN(text) {
		return "", errors.New("write clickhouse://USER:PASSWORD@HOST:9000/DATABASE, or http:// for the HTTP port")
	}
	return DSN(text), nil
}

// parsePostgres leaves the checking to the driver, which also takes the form "host=… user=…".
func parsePostgres(text string) (DSN, error) { return DSN(text), nil }

// Locate says where a table is: at a DSN, or in the files of a path.
func (t *Table) Locate(where string) {
	if t.Path, t.ClickHouse = where, ""; IsDSN(where) {
		t.Path, t.ClickHouse = "", DSN(where)
	}
}
