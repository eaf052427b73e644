package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// branch evaluates an argument of a lazy function for some of its program's rows.
type branch func(rows []int32) (*vector.Vector, error)

// branches returns one for each argument. The first is needed for every row, so it is an ordinary
// step. The others are compiled when first taken: a DAG of CASEs has too many paths to unfold.
func (p *Program) branches(args []ir.Expr) []branch {
	first := p.compile(args[0])
	out := []branch{func([]int32) (*vector.Vector, error) { return p.registers[first], nil }}
	visible := len(p.steps)
	for _, e := range args[1:] {
		var sub *Program
		var ofBatch []int32
		out = append(out, func(rows []int32) (*vector.Vector, error) {
			if sub == nil {
				sub = (&Program{parent: p, visible: visible, byRow: p.byRow}).compileAll(e)
			}
			sub.ofParent, ofBatch = rows, vector.Sized(ofBatch, len(rows))
			vector.Take(ofBatch, p.rows, rows)
			results, err := sub.RunRows(p.batch, ofBatch)
			if err != nil {
				return nil, err
			}
			return results[0], nil
		})
	}
	return out
}

// lazyCall is the state of an AND, OR, CASE or COALESCE.
type lazyCall struct {
	args        []branch
	out         *vector.Vector
	open, taken []int32
}

func (p *Program) lazyStep(c *ir.Call) step {
	l := &lazyCall{args: p.branches(c.Args), out: vector.New(vector.KindOfType(c.Type()))}
	return func(n int) (*vector.Vector, error) {
		l.out.Resize(n)
		l.open = append(l.open[:0], vector.All(n)...)
		switch c.Fn {
		case ir.Case:
			return l.out, l.choose()
		case ir.Coalesce:
			return l.out, l.coalesce()
		}
		return l.out, l.connect(c.Fn == ir.Or)
	}
}

// connect is OR where true decides a row, and AND where false does.
func (l *lazyCall) connect(deciding bool) error {
	values := vector.Values[bool](l.out)
	for i := range values {
		values[i] = deciding
	}
	for _, arg := range l.args {
		if len(l.open) == 0 {
			break
		}
		v, err := arg(l.open)
		if err != nil {
			return err
		}
		kept, flags := 0, vector.Values[bool](v)
		for i, row := range l.open {
			undecided := flags[i] != deciding
			if v.IsNull(i) {
				undecided = true
				l.out.SetNull(int(row))
			} else if l.out.HasNulls() && !undecided {
				l.out.Nulls[row] = false
			}
			l.open[kept] = row
			kept += vector.Bit(undecided)
		}
		l.open = l.open[:kept]
	}
	for _, row := range l.open {
		values[row] = !deciding
	}
	return nil
}

func (l *lazyCall) fill(arg branch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	v, err := arg(rows)
	if err == nil {
		l.out.Scatter(v, rows)
	}
	return err
}

func (l *lazyCall) choose() error {
	args := l.args
	for ; len(args) > 1 && len(l.open) > 0; args = args[2:] {
		v, err := args[0](l.open)
		if err != nil {
			return err
		}
		l.taken = vector.Sized(l.taken, len(l.open))
		taken, kept, flags := 0, 0, vector.Values[bool](v)
		for i, row := range l.open {
			hit := vector.Bit(flags[i]) &^ vector.Bit(v.IsNull(i))
			l.taken[taken], l.open[kept] = row, row
			taken, kept = taken+hit, kept+1-hit
		}
		l.open = l.open[:kept]
		if err := l.fill(args[1], l.taken[:taken]); err != nil {
			return err
		}
	}
	return l.fill(args[len(args)-1], l.open)
}

func (l *lazyCall) coalesce() error {
	for _, arg := range l.args {
		for _, row := range l.open[:len(l.open)*vector.Bit(l.out.HasNulls())] {
			l.out.Nulls[row] = false
		}
		if err := l.fill(arg, l.open); err != nil || !l.out.HasNulls() {
			return err
		}
		kept := 0
		for _, row := range l.open {
			l.open[kept] = row
			kept += vector.Bit(l.out.Nulls[row])
		}
		l.open = l.open[:kept]
	}
	return nil
}
