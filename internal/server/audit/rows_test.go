package audit

import (
	"math"
	"testing"

	"github.com/asapd/asapd/ir"
)

func TestRowsArePairedByTheirKeys(t *testing.T) {
	row := func(estimate float64, key string) []ir.Value {
		return []ir.Value{ir.FloatValue(estimate), ir.TextValue(key)}
	}
	want := [][]ir.Value{row(100, "a"), row(101, "b")}
	largest, err := CompareRows([][]ir.Value{row(100.5, "b"), row(102, "a")}, want)
	if err != nil || math.Abs(largest-0.02) > 1e-12 {
		t.Errorf("got an error of %v (%v), want 0.02", largest, err)
	}
	for name, got := range map[string][][]ir.Value{
		"a row is missing": want[:1],
		"another key":      {row(100, "a"), row(101, "c")},
		"NaN":              {row(100, "a"), row(math.NaN(), "b")},
		"NULL":             {row(100, "a"), {ir.NullValue(ir.Float64.Type()), ir.TextValue("b")}},
	} {
		if _, err := CompareRows(got, want); err == nil {
			t.Errorf("%s: it counts as equal", name)
		}
	}
}
