//go:build servers && unix

package sqltest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// forEachTPCH calls test with each of the 22 queries and DuckDB's answer to it.
func forEachTPCH(t *testing.T, test func(t *testing.T, db *Database, name, text string, want expectation)) {
	t.Helper()
	dir, duckdb := environment(t, "ASAPD_TPCH"), environment(t, "ASAPD_DUCKDB")
	db := openFiles(t, filepath.Join(dir, "*.parquet"))
	views := "SET autoinstall_known_extensions = false;"
	for _, name := range db.Names() {
		views += fmt.Sprintf("CREATE VIEW %[1]s AS FROM '%[1]s.parquet';", name)
	}
	for n := 1; n <= 22; n++ {
		name := fmt.Sprintf("q%02d", n)
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(dir, name+".sql"))
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), duckdb, "-bail", "-csv", "-noheader", "-nullvalue", Null)
			cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(views+string(text)), t.Output()
			out, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			test(t, db, name, string(text), expectation{rows: readCSV(t, string(out)), ordered: true, nearNumerics: true})
		})
	}
}

func TestTPCHAgreesWithDuckDB(t *testing.T) {
	forEachTPCH(t, func(t *testing.T, db *Database, _, text string, want expectation) { check(t, db, text, want) })
}
