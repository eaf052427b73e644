package logic

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

var (
	schema = ir.Schema{{Type: ir.Int64.Type()}, {Type: ir.Float64.Type()}, {Type: ir.Text.Type()}}
	// domains holds each column's values. Conditions name only those at even places, so there are
	// values between any two.
	domains = [][]ir.Value{
		{ir.IntValue(0), ir.IntValue(1), ir.IntValue(2), ir.IntValue(3), ir.IntValue(4), ir.IntValue(-1), ir.NullValue(schema[0].Type), ir.IntValue(5)},
		{ir.FloatValue(0), ir.FloatValue(math.Copysign(0, -1)), ir.FloatValue(1), ir.FloatValue(0.5), ir.FloatValue(math.NaN()), ir.FloatValue(math.Inf(1)), ir.NullValue(schema[1].Type), ir.FloatValue(-1)},
		{ir.TextValue(""), ir.TextValue("a"), ir.TextValue("b"), ir.TextValue("c"), ir.TextValue("d"), ir.TextValue("e"), ir.NullValue(schema[2].Type), ir.TextValue("bb")},
	}
)

func randomCondition(r *rand.Rand, depth int) ir.Expr {
	column := max(0, r.IntN(4)-1)
	x := schema.Ref(column)
	constant := func() ir.Expr { return ir.NewConst(domains[column][2*(r.IntN(13)/4)]) }
	compare := []*ir.Function{ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Gt, ir.Ge, ir.Distinct}[r.IntN(7)]
	switch r.IntN(6 + 3*min(depth, 1)) {
	case 0:
		return ir.Predicate(ir.In, x, constant(), constant())
	case 1:
		return ir.Predicate([]*ir.Function{ir.IsNull, ir.IsNotNull}[r.IntN(2)], x)
	case 2:
		return ir.Predicate(compare, constant(), x)
	case 6:
		return ir.Predicate(ir.Not, randomCondition(r, depth-1))
	case 7:
		return ir.AnyOf(randomCondition(r, depth-1), randomCondition(r, depth-1))
	case 8:
		return ir.AllOf(randomCondition(r, depth-1), randomCondition(r, depth-1))
	}
	return ir.Predicate(compare, x, constant())
}

func TestSelectionsAgainstBruteForce(t *testing.T) {
	var rows [][]ir.Value
	for i := range 8 * 8 * 8 {
		rows = append(rows, []ir.Value{domains[0][i%8], domains[1][i/8%8], domains[2][i/64]})
	}
	batch := vector.FromRows(schema, rows)
	members := func(s Selection) (in [512]bool) {
		kept, err := kernel.NewFilter(ir.AllOf(s...)).Select(batch)
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range kept {
			in[row] = true
		}
		return in
	}
	contained, disjoint := 0, 0
	for seed := range uint64(6000) {
		r := rand.New(rand.NewPCG(seed, 1))
		var a, b Selection
		for range 1 + r.IntN(2) {
			a, b = append(a, randomCondition(r, 2)), append(b, randomCondition(r, 2), randomCondition(r, 0))
		}
		contains, apart := a.Contains(b), slices.Concat(a, b).implies(ir.False, maxCaseSplits)
		inA, inB, inUnion, inResidue := members(a), members(b), members(Union(a, b)), members(b.Residue(a))
		for i, row := range rows {
			if contains && inB[i] && !inA[i] || apart && inA[i] && inB[i] || (inA[i] || inB[i]) && !inUnion[i] || inA[i] && inResidue[i] != inB[i] {
				t.Fatalf("a: %v\nb: %v\ncontains %v, disjoint %v, union %v, residue %v\nbut the row %v is in a: %v, in b: %v", a, b, contains, apart, Union(a, b), b.Residue(a), row, inA[i], inB[i])
			}
		}
		contained, disjoint = contained+vector.Bit(contains), disjoint+vector.Bit(apart)
	}
	if contained < 300 || disjoint < 300 {
		t.Errorf("only %d containments and %d disjoint pairs were proved", contained, disjoint)
	}
}
