package keys

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/asapd/asapd/internal/engine/vector"
)

// randomKeys returns columns of integers and dictionary-coded texts, and each row spelled out.
func randomKeys(r *rand.Rand, kinds []vector.Kind, n int) ([]*vector.Vector, []string) {
	var columns []*vector.Vector
	spelled := make([]string, n)
	for _, kind := range kinds {
		v, dict, nullable := vector.New(kind), vector.Of("", "a", fmt.Sprint(r.IntN(5))), r.IntN(2) == 0
		v.Resize(n)
		for i := range n {
			// Mostly zeros, so that wide keys repeat too.
			x := r.IntN(500) * vector.Bit(r.IntN(len(kinds)) == 0)
			cell := fmt.Sprint(x)
			if kind == vector.Texts {
				cell, v.Dict, v.Codes = vector.Values[string](dict)[x%3], dict, append(v.Codes, int32(x%3))
				vector.Values[string](v)[i] = cell
			} else {
				vector.Values[int64](v)[i] = int64(x)
			}
			if nullable && r.IntN(2*len(kinds)) == 0 {
				v.SetNull(i)
				cell = "NULL"
			}
			spelled[i] += cell + ","
		}
		columns = append(columns, v)
	}
	return columns, spelled
}

func TestTableAgreesWithAMap(t *testing.T) {
	for _, width := range []int{1, 2, 3, inlineNulls + 3} {
		r, kinds := rand.New(rand.NewPCG(uint64(width), 1)), make([]vector.Kind, width)
		for i := range kinds {
			kinds[i] = []vector.Kind{vector.Ints, vector.Texts}[i%2]
		}
		table, want := NewTable(kinds), map[string]int32{}
		finder := table.Finder()
		for range 30 {
			columns, spelled := randomKeys(r, kinds, 400)
			for i, id := range finder.Find(columns, len(spelled)) {
				if known, ok := want[spelled[i]]; ok && id != known || !ok && id != Absent {
					t.Fatalf("found %s as %d", spelled[i], id)
				}
			}
			ids, _ := table.Insert(columns, len(spelled))
			for i, id := range ids {
				if _, ok := want[spelled[i]]; !ok {
					want[spelled[i]] = int32(len(want))
				}
				if id != want[spelled[i]] {
					t.Fatalf("inserted %s as %d, want %d", spelled[i], id, want[spelled[i]])
				}
			}
		}
	}
}
