package sqltest

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/source/files"
)

// sqlCase is "-- name: why", the query, "----", and then its rows as CSV, or ERROR and perhaps a code.
type sqlCase struct{ name, heading, text, answer string }

var (
	caseSyntax = regexp.MustCompile(`(?s)^((\w+):[^\n]*)\n(.*?)\n----[^\n]*\n?(.*)$`)
	// finalOrder finds an ORDER BY that no bracket encloses.
	finalOrder = regexp.MustCompile(`ORDER BY(?:[^()]|\([^()]*\))*$`)
)

func readCases(t *testing.T, path string) []sqlCase {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []sqlCase
	for _, block := range strings.Split("\n"+string(data), "\n-- ")[1:] {
		m := caseSyntax.FindStringSubmatch(block)
		if m == nil {
			t.Fatalf("%s: not a case: %s", path, block)
		}
		cases = append(cases, sqlCase{name: m[2], heading: m[1], text: m[3], answer: m[4]})
	}
	if len(cases) == 0 {
		t.Fatalf("%s holds no case", path)
	}
	return cases
}

func (c sqlCase) expectation(t *testing.T) expectation {
	t.Helper()
	if code, fails := strings.CutPrefix(c.answer, "ERROR"); fails {
		return expectation{fails: true, code: strings.TrimSpace(code)}
	}
	return expectation{rows: readCSV(t, c.answer), ordered: finalOrder.MatchString(c.text)}
}

func readCSV(t *testing.T, text string) Answer {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

// openFiles declares each file that matches as a table of its name.
func openFiles(t *testing.T, pattern string) *Database {
	t.Helper()
	db := NewDatabase()
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		table, err := files.Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		db.Add(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), table.Columns(), table)
	}
	return db
}

const sharedFolder = "../../../../shared/cases/"

func sharedCases(t *testing.T) []sqlCase {
	t.Helper()
	if _, err := os.Stat(sharedFolder); err != nil {
		t.Skipf("the shared cases are not beside the checkout: %v", err)
	}
	return readCases(t, sharedFolder+"sql.txt")
}

func TestSharedCases(t *testing.T) {
	cases := sharedCases(t)
	db := openFiles(t, sharedFolder+"*.csv")
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := c.expectation(t)
			want.blankNulls = true
			want.nearNumerics = true
			check(t, db, c.text, want)
		})
	}
}

// recordedFiles hold PostgreSQL's answers over RandomTables(recordedSeed). TestRecordedCasesAreCurrent writes them.
const (
	recordedFiles = "testdata/*.txt"
	recordedSeed  = 3
)

func TestRecordedCases(t *testing.T) {
	db := NewDatabase(RandomTables(recordedSeed)...)
	paths, _ := filepath.Glob(recordedFiles)
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			t.Run(c.name, func(t *testing.T) { check(t, db, c.text, c.expectation(t)) })
		}
	}
}

// Without a server, the plan as lowered is the reference for the other modes.
func TestModesAgreeOnRandomQueries(t *testing.T) {
	for seed := range uint64(300) {
		db := NewDatabase(RandomTables(seed)...)
		text, ordered := RandomQuery(seed)
		q, err := sql.Lower(text, sql.Options{Catalog: db})
		if err != nil {
			t.Fatalf("%s\n%v", text, err)
		}
		rows, err := db.Run(t.Context(), q.Root)
		if err != nil {
			t.Fatalf("%s\n%v", text, err)
		}
		checkPlans(t, db, text, q, expectation{rows: rows, ordered: ordered})
	}
}
