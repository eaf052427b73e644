package spill

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/ir"
)

func TestEveryKindComesBackAsItWasWritten(t *testing.T) {
	number := func(text string) vector.Number {
		x, err := pgnumeric.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return x
	}
	types := []ir.Type{ir.Bool.Type(), ir.Int64.Type(), ir.Float64.Type(), ir.DecimalType(30, 2), ir.Interval.Type(), ir.Numeric.Type(), ir.Text.Type()}
	written := &vector.Batch{Rows: 4, Columns: []*vector.Vector{
		vector.Of(true, false, true, true),
		vector.Of[int64](math.MinInt64, 0, 1, 2),
		vector.Of(math.Copysign(0, -1), math.NaN(), math.Inf(1), 1),
		vector.Of(decimal128.New(-3, 5), vector.Wide{}, vector.Wide{}, vector.Wide{}),
		vector.Of(vector.Interval{Months: 1, Days: -2, Micros: 3}, vector.Interval{}, vector.Interval{}, vector.Interval{}),
		vector.Of(number("-1.500"), number("NaN"), number("-Infinity"), number("1e100")),
		vector.Of("é\x00", "a NULL", "b", ""),
		nil,
	}}
	written.Columns[1].SetNull(2)
	written.Columns[6].SetNull(1)
	file, err := Create()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	block, err := file.Write(written)
	if err != nil {
		t.Fatal(err)
	}
	read, err := file.Read(block)
	if err != nil || len(read.Columns) != len(written.Columns) || read.Columns[len(types)] != nil {
		t.Fatalf("got %v, %v", read, err)
	}
	for c, typ := range types {
		for row := range written.Rows {
			got, want := read.Columns[c].Value(row, typ), written.Columns[c].Value(row, typ)
			if got.String() != want.String() {
				t.Errorf("column %d, row %d: got %v, want %v", c, row, got, want)
			}
		}
	}
}
