package main

import (
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each case is a line "-- FILE: remark", a query over that file as t, "----", and the rows in any order.
func TestFilesAsPeopleHaveThem(t *testing.T) {
	const folder = "testdata/files"
	data, err := os.ReadFile(filepath.Join(folder, "cases.txt"))
	if err != nil {
		t.Fatal(err)
	}
	for text := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
		heading, rest, _ := strings.Cut(text, "\n")
		file, _, _ := strings.Cut(strings.TrimPrefix(heading, "-- "), ":")
		query, rows, _ := strings.Cut(rest, "\n----\n")
		var out, log strings.Builder
		status := run(t.Context(), []string{"query", "--table", "t=" + filepath.Join(folder, file), "--format", "csv", "--sql", query}, &out, &log)
		got := strings.Split(strings.TrimSpace(out.String()), "\n")[1:]
		want := strings.Split(rows, "\n")
		slices.Sort(got)
		slices.Sort(want)
		if status != done || !slices.EqualFunc(got, want, sameRow) {
			t.Errorf("%s\ngot %q, want %q\n%s", heading, got, want, &log)
		}
	}
}

// sameRow lets a number have zeros after its point, as PostgreSQL's averages do.
func sameRow(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, ","), strings.Split(b, ","), func(a, b string) bool {
		x, isNumber := new(big.Rat).SetString(a)
		y, isNumberToo := new(big.Rat).SetString(b)
		return a == b || isNumber && isNumberToo && x.Cmp(y) == 0
	})
}
