package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Program evaluates some expressions. It owns its buffers, so each goroutine needs its own.
type Program struct {
	steps     []step
	registers []*vector.Vector // the result of each step
	known     map[ir.ID]int
	outputs   []int
	results   []*vector.Vector

	// A branch may take the first visible registers of its parent instead of computing them again.
	parent  *Program
	visible int
	// byRow is set under a dictionary step, where there is no dictionary left to exploit.
	byRow bool

	batch    *vector.Batch
	rows     []int32 // of batch
	ofParent []int32 // the same rows, among the parent's
}

type step func(n int) (*vector.Vector, error)

// Compile returns the program of expressions whose parameters are bound. Nothing is raised here:
// what cannot be computed fails when a row reaches it.
func Compile(exprs ...ir.Expr) *Program { return (&Program{}).compileAll(exprs...) }

func (p *Program) compileAll(exprs ...ir.Expr) *Program {
	p.known = map[ir.ID]int{}
	for _, e := range exprs {
		p.outputs = append(p.outputs, p.compile(e))
	}
	p.registers, p.results = make([]*vector.Vector, len(p.steps)), make([]*vector.Vector, len(exprs))
	return p
}

// Run evaluates the expressions for each row of b. The result is valid until b or p is used again.
func (p *Program) Run(b *vector.Batch) ([]*vector.Vector, error) {
	return p.RunRows(b, vector.All(b.Rows))
}

// RunRows is Run for some rows of b, in ascending order. There must be at least one.
func (p *Program) RunRows(b *vector.Batch, rows []int32) (_ []*vector.Vector, err error) {
	p.batch, p.rows = b, rows
	for i, s := range p.steps {
		if p.registers[i], err = s(len(rows)); err != nil {
			return nil, err
		}
	}
	for i, r := range p.outputs {
		p.results[i] = p.registers[r]
	}
	return p.results, nil
}

func (p *Program) compile(e ir.Expr) int {
	if r, ok := p.known[e.ID()]; ok {
		return r
	}
	s := p.stepFor(e)
	p.known[e.ID()], p.steps = len(p.steps), append(p.steps, s)
	return len(p.steps) - 1
}

func (p *Program) stepFor(e ir.Expr) step {
	if v, ok := ir.ConstOf(e); ok {
		return constantStep(v)
	}
	if p.parent != nil {
		if r, ok := p.parent.known[e.ID()]; ok && r < p.visible {
			own := &vector.Vector{}
			return func(int) (*vector.Vector, error) { return pick(own, p.parent.registers[r], p.ofParent), nil }
		}
	}
	switch e := e.(type) {
	case *ir.Ref:
		own := &vector.Vector{}
		return func(int) (*vector.Vector, error) { return pick(own, p.batch.Columns[e.Index], p.rows), nil }
	case *ir.Call:
		if ref := onlyTextColumn(e); ref != nil && !p.byRow {
			return p.dictionaryStep(e, ref)
		}
		if e.Fn.Lazy {
			return p.lazyStep(e)
		}
		return p.callStep(e)
	}
	return failingStep(sqlstate.UndefinedParameter.Errorf("there is no value for the parameter %s", e))
}

func pick(own, from *vector.Vector, rows []int32) *vector.Vector {
	if len(rows) == from.Len() {
		return from
	}
	own.Gather(from, rows)
	return own
}

func failingStep(err error) step { return func(int) (*vector.Vector, error) { return nil, err } }

func constantStep(v ir.Value) step {
	all, view := vector.FromValues(v.Type, v), &vector.Vector{}
	all.Const = true
	return func(n int) (*vector.Vector, error) {
		if n > all.Len() {
			longer := &vector.Vector{}
			longer.Gather(all, vector.Zeros(max(n, min(4*all.Len(), vector.BatchRows))))
			all = longer
		}
		if view.Len() != n {
			view = all.Slice(0, n)
		}
		return view, nil
	}
}

func (p *Program) callStep(c *ir.Call) step {
	build, operands := builders[c.Fn], c.Args
	if c.Fn == ir.In {
		var list *inList
		list, operands = hashIn(c)
		build = Fixed(list.apply)
	}
	from := make([]int, len(operands))
	for i, a := range operands {
		from[i] = p.compile(a)
	}
	if c.Fn == ir.Cast {
		if sameRepresentation(c.Args[0].Type(), c.Type()) {
			return func(int) (*vector.Vector, error) { return p.registers[from[0]], nil }
		}
		build = casts[[2]ir.Kind{c.Args[0].Type().Kind, c.Type().Kind}]
	}
	if build == nil {
		return failingStep(sqlstate.FeatureNotSupported.Errorf("%s is not supported", c))
	}
	f, err := build(c)
	args, out := make([]*vector.Vector, len(from)), &vector.Vector{}
	if err != nil {
		f = raiseUnlessNull(c, err)
	}
	return func(n int) (*vector.Vector, error) {
		for i, r := range from {
			args[i] = p.registers[r]
		}
		return out, f(out, args, n)
	}
}

// raiseUnlessNull stands in for a kernel that could not be built. A strict function never sees a NULL row.
func raiseUnlessNull(c *ir.Call, err error) Func {
	if !c.Fn.Strict() {
		return func(*vector.Vector, []*vector.Vector, int) error { return err }
	}
	return Boxed(c, func([]ir.Value) (ir.Value, error) { return ir.Value{}, err })
}

// Bind returns e with a constant for each parameter, and for each subexpression that reads no column
// and does not fail.
func Bind(e ir.Expr, params map[string]ir.Value) (_ ir.Expr, err error) {
	done := map[ir.ID]ir.Expr{}
	var bind func(e ir.Expr) ir.Expr
	bind = func(e ir.Expr) ir.Expr {
		out, ok := done[e.ID()]
		if ok {
			return out
		}
		switch e := e.(type) {
		case *ir.Param:
			v, ok := params[e.Name]
			if !ok {
				err = sqlstate.UndefinedParameter.Errorf("there is no value for the parameter %s", e)
				return e
			}
			if v.Null {
				v.Type = e.Type()
			}
			out = fold(ir.NewCast(ir.NewConst(v), e.Type()))
		case *ir.Call:
			args := make([]ir.Expr, len(e.Args))
			for i, a := range e.Args {
				args[i] = bind(a)
			}
			out = fold(listed(ir.NewCallAt(e.Site, e.Fn, e.Type(), args...)))
		default:
			out = e
		}
		done[e.ID()] = out
		return out
	}
	return bind(e), err
}

func fold(e ir.Expr) ir.Expr {
	if _, isCall := e.(*ir.Call); isCall && len(e.Columns()) == 0 && !e.Traits().Has(ir.Volatile) {
		if v, err := evaluateBound(e); err == nil {
			return ir.NewConst(v)
		}
	}
	return e
}

// Evaluate computes an expression that reads no column and no parameter.
func Evaluate(e ir.Expr) (ir.Value, error) {
	if len(e.Columns()) > 0 {
		return ir.Value{}, sqlstate.InternalError.Errorf("%s is not a constant", e)
	}
	e, err := Bind(e, nil)
	if err != nil {
		return ir.Value{}, err
	}
	return evaluateBound(e)
}

func evaluateBound(e ir.Expr) (ir.Value, error) {
	if v, ok := ir.ConstOf(e); ok {
		return v, nil
	}
	out, err := Compile(e).Run(&vector.Batch{Rows: 1})
	if err != nil {
		return ir.Value{}, err
	}
	return out[0].Value(0, e.Type()), nil
}
