//go:build servers && unix

package sqltest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/asapd/asapd/frontend/sql/substrait"
)

// exportWithDataFusion returns the folder of the plans that DataFusion wrote for a folder of queries.
func exportWithDataFusion(t *testing.T, tables, queries string) string {
	t.Helper()
	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), environment(t, "ASAPD_DATAFUSION_PYTHON"), "testdata/export_substrait.py", tables, queries, dir).CombinedOutput()
	if t.Logf("DataFusion could not export:\n%s", out); err != nil {
		t.Fatal(err)
	}
	return dir
}

// checkExported runs each plan that DataFusion wrote for a query, and returns how many there are.
func checkExported(t *testing.T, db *Database, dir, name string, want expectation) int {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, name+".*.bin"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		q, err := substrait.Read(data, db)
		if err != nil {
			t.Errorf("%s: %v", filepath.Base(path), err)
			continue
		}
		checkPlans(t, db, filepath.Base(path), q, want)
	}
	return len(paths)
}

func TestDataFusionPlansOfTPCH(t *testing.T) {
	dir := exportWithDataFusion(t, environment(t, "ASAPD_TPCH"), environment(t, "ASAPD_TPCH"))
	forEachTPCH(t, func(t *testing.T, db *Database, name, _ string, want expectation) {
		if checkExported(t, db, dir, name, want) == 0 {
			t.Error("DataFusion exported no plan")
		}
	})
}

// dataFusionErrs lists the cases for which DataFusion 44 writes a plan that asks another question.
var dataFusionErrs = map[string]string{
	"constant_filter_over_global_aggregate": "it moves the filter below the aggregate",
	"signed_zero_key":                       "it moves the filter below the aggregate",
	"volatile_key":                          "it copies random() into the filter",
	"not_in_with_null":                      "it makes NOT IN a plain anti join",
	"limit_blocks":                          "it moves the filter below the limit",
}

func TestDataFusionPlansOfSharedCases(t *testing.T) {
	cases, queries := sharedCases(t), t.TempDir()
	cases = slices.DeleteFunc(cases, func(c sqlCase) bool { return c.expectation(t).fails || dataFusionErrs[c.name] != "" })
	for _, c := range cases {
		if err := os.WriteFile(filepath.Join(queries, c.name+".sql"), []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	db, dir, plans := openFiles(t, sharedFolder+"*.csv"), exportWithDataFusion(t, sharedFolder, queries), 0
	for _, c := range cases {
		want := c.expectation(t)
		want.blankNulls = true
		plans += checkExported(t, db, dir, c.name, want)
	}
	if t.Logf("%d plans for %d cases", plans, len(cases)); plans < len(cases) {
		t.Error("DataFusion exported too few")
	}
}
