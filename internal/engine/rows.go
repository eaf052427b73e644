package engine

import (
	"context"
	"sync"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (r *run) filter(ctx context.Context, n *ir.Filter, d demand, s sink) error {
	conjuncts := kernel.InRunOrder(ir.Conjuncts(n.Predicate))
	src, err := r.source(ctx, n.Input)
	if err != nil {
		return err
	}
	// Right above a table, the filter becomes part of the scan, unless that could hide the scan's errors.
	if src != nil && !ir.TraitsOf(src.conjuncts...).Has(ir.Raises) {
		for _, e := range conjuncts {
			src.conjuncts = append(src.conjuncts, ir.Remap(e, func(c int) int { return src.columns[c] }))
		}
		return r.scan(ctx, src, d, s)
	}
	filtering := func(l *lane) push {
		down, filter := s(l), kernel.NewFilter(conjuncts...)
		var view, out vector.Batch
		return func(b *vector.Batch) error {
			rows, err := filter.Select(b)
			if len(rows) == 0 || err != nil {
				return err
			}
			return down(pickRows(&out, d.narrow(&view, b), rows))
		}
	}
	if src != nil {
		return r.scan(ctx, src, d.and(n.Predicate), filtering)
	}
	return r.operate(ctx, n.Input, d.and(n.Predicate), filtering)
}

// pickRows returns some rows of b, given in ascending order, using own if they are not all.
func pickRows(own, b *vector.Batch, rows []int32) *vector.Batch {
	if len(rows) == b.Rows {
		return b
	}
	own.Gather(b, rows)
	return own
}

// columnOf returns the position of the column that e is, or -1.
func columnOf(e ir.Expr) int {
	if c := ir.CallOf(e, ir.Cast); c != nil && e.Type().Kind == ir.Int64 && c.Args[0].Type().Kind.IsInteger() {
		e = c.Args[0]
	}
	if ref, ok := e.(*ir.Ref); ok {
		return ref.Index
	}
	return -1
}

func (r *run) project(ctx context.Context, n *ir.Project, d demand, s sink) error {
	var exprs []ir.Expr
	var positions []int
	for i, e := range n.Exprs {
		if d.columns[i] || e.Traits().Has(ir.Raises|ir.Overflows) {
			exprs = append(exprs, e)
			positions = append(positions, i)
		}
	}
	below := reading(n.Input, exprs...)
	below.runtimeFilters = moved(d.runtimeFilters, func(c int) int { return columnOf(n.Exprs[c]) })
	return r.stream(ctx, n.Input, below, func(l *lane) push {
		down, program, out := s(l), kernel.Compile(exprs...), vector.NewBatch(len(n.Exprs))
		return func(b *vector.Batch) error {
			results, err := program.Run(b)
			if err != nil {
				return err
			}
			out.Rows = b.Rows
			for i, at := range positions {
				if d.columns[at] {
					out.Columns[at] = results[i]
				}
			}
			return down(out)
		}
	})
}

// extended streams n's columns that d asks for, followed by the expressions.
func (r *run) extended(ctx context.Context, n ir.Node, d demand, exprs []ir.Expr, s sink) error {
	return r.stream(ctx, n, d.and(exprs...), func(l *lane) push {
		down, program := s(l), kernel.Compile(exprs...)
		var out vector.Batch
		return func(b *vector.Batch) error {
			results, err := program.Run(b)
			if err != nil {
				return err
			}
			out.Columns = append(d.narrow(&out, b).Columns[:len(d.columns)], results...)
			return down(&out)
		}
	})
}

func newKeyTable(exprs []ir.Expr) *keys.Table {
	kinds := make([]vector.Kind, len(exprs))
	for i, e := range exprs {
		kinds[i] = vector.KindOfType(e.Type())
	}
	return keys.NewTable(kinds)
}

func (r *run) unique(ctx context.Context, n *ir.Unique, d demand, s sink) error {
	held := r.account("a check for duplicates", refuses)
	defer held.close()
	seen := newKeyTable(n.Keys)
	var lock sync.Mutex
	var bytes int64
	check := func(columns []*vector.Vector, rows int) error {
		lock.Lock()
		defer lock.Unlock()
		if _, fresh := seen.Insert(columns, rows); len(fresh) < rows {
			return sqlstate.CardinalityViolation.Errorf("%s", n.Message)
		}
		return held.update(&bytes, seen.Bytes())
	}
	return r.extended(ctx, n.Input, d, n.Keys, func(l *lane) push {
		down, width := s(l), len(d.columns)
		return func(b *vector.Batch) error {
			if err := check(b.Columns[width:], b.Rows); err != nil {
				return err
			}
			return down(&vector.Batch{Rows: b.Rows, Columns: b.Columns[:width]})
		}
	})
}
