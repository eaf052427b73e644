package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

func TestStretchesSelectWhatAProgramDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	number := func() int64 {
		return []int64{math.MinInt64, math.MinInt64 + 1, -2, -1, 0, 1, 2, 3, math.MaxInt64 - 1, math.MaxInt64}[r.IntN(10)]
	}
	comparison := func() ir.Expr {
		fn := []*ir.Function{ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Gt, ir.Ge}[r.IntN(6)]
		return ir.Predicate(fn, ir.NewRef(r.IntN(5)/4, ir.Int64.Type()), ir.NewConst(ir.IntValue(number())))
	}
	for range 5000 {
		b := &vector.Batch{Rows: 40}
		for range 2 {
			values := make([]int64, b.Rows)
			for i := range values {
				values[i] = number()
			}
			if b.Columns = append(b.Columns, vector.Of(values...)); r.IntN(2) == 0 {
				b.Columns[len(b.Columns)-1].SetNull(r.IntN(b.Rows))
			}
		}
		var conjuncts []ir.Expr
		for range 1 + r.IntN(3) {
			conjuncts = append(conjuncts, []ir.Expr{comparison(), ir.Predicate(ir.Or, comparison(), comparison())}[r.IntN(2)])
		}
		flags, err := Compile(ir.AllOf(conjuncts...)).Run(b)
		if err != nil {
			t.Fatal(err)
		}
		want := keepTrue(make([]int32, b.Rows), vector.All(b.Rows), flags[0])
		if got, err := NewFilter(conjuncts...).Select(b); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%v keeps %v, want %v (%v)", conjuncts, got, want, err)
		}
	}
}

func TestBinsOfOneWidthAreThePlainOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for range 500 {
		stride, origin := ir.DurationValue(time.Duration(r.IntN(9))*time.Microsecond), ir.Value{Type: ir.Timestamp.Type(), Int: r.Int64N(20) - 10}
		times := make([]int64, 50)
		for i := 1; i < len(times); i++ {
			times[i] = times[i-1] + r.Int64N(7) - 3
		}
		bin := ir.NewCall(ir.DateBin, origin.Type, ir.NewConst(stride), ir.NewRef(0, origin.Type), ir.NewConst(origin))
		got, gotErr := Compile(bin).Run(&vector.Batch{Rows: len(times), Columns: []*vector.Vector{vector.Of(times...)}})
		for i, ts := range times {
			want, err := pgtime.Bin(vector.Interval{Micros: stride.Int}, ts, origin.Int)
			if (err == nil) != (gotErr == nil) || err == nil && At[int64](got[0], i) != want {
				t.Fatalf("%s of %d: got %v, %v; want %d, %v", bin, ts, got, gotErr, want, err)
			}
		}
	}
}
