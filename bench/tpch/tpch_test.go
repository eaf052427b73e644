//go:build servers

package tpch

import (
	"os"
	"testing"
)

// Run fails unless the optimized plans, those by hand and DuckDB all give the same answers.
func TestAnswersAgree(t *testing.T) {
	dir := os.Getenv("ASAPD_TPCH")
	if dir == "" {
		t.Fatal("set ASAPD_TPCH to a folder of TPC-H tables and queries")
	}
	if err := Run(t.Context(), dir, t.Output()); err != nil {
		t.Fatal(err)
	}
}
