package vector

import (
	"cmp"
	"math"
	"testing"
)

func TestComparerOrdersAsPostgreSQLDoes(t *testing.T) {
	for name, ascending := range map[string]*Vector{
		"booleans":  Of(false, true),
		"integers":  Of[int64](math.MinInt64, -1, 0, math.MaxInt64),
		"floats":    Of(math.Inf(-1), -1, 0, math.Inf(1), math.NaN()),
		"texts":     Of("", "B", "a", "ab", "é"),
		"intervals": Of(Interval{Days: -1}, Interval{Micros: -1}, Interval{}, Interval{Days: 29}, Interval{Months: 1}, Interval{Days: 31}),
	} {
		compare := Comparer(ascending, ascending)
		for _, i := range Sequence(ascending.Len()) {
			for _, j := range Sequence(ascending.Len()) {
				if got := compare(i, j); got != cmp.Compare(i, j) {
					t.Errorf("%s: row %d against row %d is %d, want %d", name, i, j, got, cmp.Compare(i, j))
				}
			}
		}
	}
}

func TestValuesThatAreWrittenDifferentlyCompareEqual(t *testing.T) {
	const hour = 3600e6
	for name, pair := range map[string]*Vector{
		"the two zeros":       Of(0, math.Copysign(0, -1)),
		"a month and 30 days": Of(Interval{Months: 1}, Interval{Days: 30}),
		"a day less an hour":  Of(Interval{Days: 1, Micros: -hour}, Interval{Micros: 23 * hour}),
	} {
		if got := Comparer(pair, pair)(0, 1); got != 0 {
			t.Errorf("%s compare as %d, want 0", name, got)
		}
	}
}
