package vector

import (
	"slices"
	"testing"
)

// null stands for NULL among the integers of these tests.
const null = -999

func integers(values ...int64) *Vector {
	v := Of(values...)
	for i, value := range values {
		if value == null {
			v.SetNull(i)
			values[i] = 0
		}
	}
	return v
}

func expectRows(t *testing.T, v *Vector, want ...int64) {
	t.Helper()
	got := slices.Clone(Values[int64](v))
	for i := range got {
		if v.IsNull(i) {
			got[i] = null
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v, where %d is NULL", got, want, null)
	}
}

func TestGatherCarriesNullsAndForgetsEarlierOnes(t *testing.T) {
	var v Vector
	v.Gather(integers(1, null, 3), []int32{2, 1, 2, 0})
	expectRows(t, &v, 3, null, 3, 1)
	v.Gather(integers(7, 8), []int32{1, 0})
	expectRows(t, &v, 8, 7)
}

func TestGatherOrNullTakesANegativeRowForNull(t *testing.T) {
	var v Vector
	v.GatherOrNull(integers(1, null), []int32{-1, 0, 1})
	expectRows(t, &v, null, 1, null)
}

func TestScatterLeavesOtherRowsAlone(t *testing.T) {
	v := integers(1, 2, 3)
	v.Scatter(integers(null, 9), []int32{2, 0})
	expectRows(t, v, 9, 2, null)
}

func TestAppendKeepsNullsInTheirRows(t *testing.T) {
	v := integers(1)
	v.Append(integers(null, 3))
	v.Append(integers(4))
	expectRows(t, v, 1, null, 3, 4)
	expectRows(t, v.Slice(1, 3), null, 3)
}

func TestAddNullsTakesThoseOfBoth(t *testing.T) {
	v := integers(1, 2, 3)
	first := integers(null, 0, 0)
	v.AddNulls(first)
	v.AddNulls(integers(0, 0, null))
	expectRows(t, v, null, 2, null)
	expectRows(t, first, null, 0, 0)
}
