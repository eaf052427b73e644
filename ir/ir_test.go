package ir

import (
	"math"
	"strings"
	"testing"
)

var testTable = &Table{Name: "t", Columns: Schema{{Name: "k", Type: Text.Type()}, {Name: "y", Type: Int64.Type(), NotNull: true}, {Name: "x", Type: Float64.Type()}}}

func integer(i int64) Expr { return NewConst(IntValue(i)) }

func TestIdentityIsStructureWithoutNames(t *testing.T) {
	renamed := &Table{Name: "t", Columns: Schema{{Name: "a", Type: Text.Type()}, {Name: "b", Type: Int64.Type()}, {Name: "c", Type: Float64.Type()}}}
	over := func(table *Table, limit int64) Node {
		return Where(ScanAll(table), Predicate(Gt, table.Columns.Ref(1), integer(limit)))
	}
	if over(testTable, 1).ID() != over(renamed, 1).ID() || over(testTable, 1).ID() == over(testTable, 2).ID() {
		t.Error("an ID must follow the structure, and only that")
	}
	if NewConst(FloatValue(0)).ID() == NewConst(FloatValue(math.Copysign(0, -1))).ID() {
		t.Error("-0 and +0 are one constant")
	}
}

func TestADeepDAGCostsItsSize(t *testing.T) {
	var n Node = ScanAll(testTable)
	for range 40 {
		n = SetOp{Kind: Union, All: true, Branches: []Node{n, n}}.Build()
	}
	visits := 0
	Transform(n, func(n Node) Node { visits++; return n })
	if lines := strings.Count(Format(n), "\n"); visits != 41 || lines != 81 || Check(n) != nil {
		t.Errorf("%d visits and %d lines", visits, lines)
	}
}

func TestTheCheckerNamesTheFault(t *testing.T) {
	scan, k, y := ScanAll(testTable), testTable.Columns.Ref(0), testTable.Columns.Ref(1)
	for says, n := range map[string]Node{
		"column 7":        Select(scan, NewRef(7, Text.Type())),
		"is read as":      Select(scan, NewRef(0, Int64.Type())),
		"does not take":   Where(scan, Predicate(Eq, k, y)),
		"the condition":   Filter{Input: scan, Predicate: y}.Build(),
		"branches differ": SetOp{Branches: []Node{Select(scan, k), Select(scan, y)}}.Build(),
		"not a vector":    Sample{Input: scan, Fn: Latest}.Build(),
	} {
		if err := Check(n); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
	}
}

func TestWhatCanRaise(t *testing.T) {
	k, y := testTable.Columns.Ref(0), testTable.Columns.Ref(1)
	divide := func(by Expr) Expr { return NewCall(Div, Int64.Type(), y, by) }
	for _, c := range []struct {
		e      Expr
		raises bool
	}{
		{divide(y), true}, {divide(integer(0)), true}, {divide(integer(2)), false}, {divide(NewCall(NullIf, Int64.Type(), y, integer(0))), false},
		{divide(NewCall(NullIf, Int64.Type(), y, integer(1))), true}, {NewCast(k, Int64.Type()), true}, {NewCast(y, Int32.Type()), true},
		{NewCast(y, Float64.Type()), false}, {NewCast(y, DecimalType(5, 0)), true}, {NewCall(Add, Int64.Type(), y, y), false},
	} {
		if c.e.Traits().Has(Raises) != c.raises {
			t.Errorf("%s: raises should be %v", c.e, c.raises)
		}
	}
}

func TestLabelsFoldThroughWhatBuiltTheSet(t *testing.T) {
	job := Label(LabelsColumn, "job")
	for _, c := range []struct{ set, want Expr }{
		{DropLabels(LabelsColumn, "pod"), job}, {DropLabels(LabelsColumn, "job"), text("")}, {KeepLabels(LabelsColumn, "job", "pod"), job},
		{KeepLabels(LabelsColumn, "pod"), text("")}, {WithLabel(LabelsColumn, "job", text("x")), text("x")}, {WithLabel(LabelsColumn, "pod", job), job},
	} {
		if got := Substitute(job, []Expr{c.set}); got.ID() != c.want.ID() {
			t.Errorf("job of %s is %s, want %s", c.set, got, c.want)
		}
	}
}

func TestTheMemoIsBounded(t *testing.T) {
	scan := ScanAll(testTable)
	limit := func(n int64) Candidate { return Candidate{Plan: Limit{Input: ScanAll(testTable), Count: n}.Build()} }
	m := NewMemo(scan, 2)
	if !m.Add(limit(1)) || m.Add(limit(1)) || m.Cut() || m.Add(limit(2)) || !m.Cut() {
		t.Error("the memo must take a plan once, and say when it is full")
	}
	if m.Candidates()[1].Plan.Inputs()[0] != Node(scan) {
		t.Error("candidates do not share their equal nodes")
	}
}
