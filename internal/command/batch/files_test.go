package batch

import (
	"slices"
	"strings"
	"testing"

	"github.com/asapd/asapd/workload"
)

func TestFileNames(t *testing.T) {
	var queries []workload.Query
	for _, name := range []string{"a/b", "a_b", "A_B", "../x", "", "nul", "p99 by route", "line\nbreak", strings.Repeat("é", 150)} {
		queries = append(queries, workload.Query{Name: name})
	}
	want := []string{"a_b-2.csv", "a_b.csv", "A_B-3.csv", "_.._x.csv", "_.csv", "_nul.csv", "p99 by route.csv", "line_break.csv", strings.Repeat("é", 100) + ".csv"}
	if got := fileNames(queries); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
