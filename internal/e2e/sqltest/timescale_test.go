package sqltest

import "testing"

// PostgreSQL alone cannot record these. Their answers follow TimescaleDB's manual.
func TestTimescaleCases(t *testing.T) {
	db := NewDatabase()
	for _, c := range readCases(t, "testdata/timescale/cases.txt") {
		t.Run(c.name, func(t *testing.T) { check(t, db, c.text, c.expectation(t)) })
	}
}
