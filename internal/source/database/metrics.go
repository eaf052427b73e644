package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// seriesMemory bounds the raw samples, and the cells, of one evaluation.
func (db *Database) seriesMemory() int64 { return max(db.Pool.Limit(), memory.LeastForWork) }

func (db *Database) reader() prom.Reader {
	return prom.Reader{Client: db.Upstream, External: db.Profile.External, MaxBytes: db.seriesMemory()}
}

// ErrNoUpstream says that a query reads metrics, and there is nowhere to read them from.
var ErrNoUpstream = errors.New("metrics need --upstream")

var errHistogram = fmt.Errorf("a native histogram is no value of a row; take a histogram_quantile or the like of it: %w", samples.ErrUnsupported)

// Series evaluates a PromQL relation from the upstream's raw samples.
func (db *Database) Series(ctx context.Context, n ir.Node, grid series.Grid, end int64) (*series.Relation, error) {
	env := series.Env{
		Semantics: db.Profile.Semantics, Request: series.Request{Start: grid.Start, End: end},
		Fold: kernel.Evaluate, MaxCells: db.seriesMemory() / 32,
	}
	if db.Upstream != nil {
		env.Raw = db.reader()
		env.Upstream = func(ctx context.Context, query string, grid series.Grid) (series.Vector, error) {
			result, err := db.Upstream.Query(ctx, query, grid)
			if err == nil && result.Relation().HasHistograms() {
				err = errHistogram
			}
			return result.Vector, err
		}
	}
	if err := db.canRead(n); err != nil {
		return nil, err
	}
	return series.NewEvaluator(env).Relation(ctx, n, grid)
}

func (db *Database) canRead(root ir.Node) (err error) {
	ir.Walk(root, func(n ir.Node) {
		_, opaque := n.(*ir.Opaque)
		switch _, scan := n.(*ir.Scan); {
		case db.Upstream == nil && (scan || opaque):
			err = ErrNoUpstream
		case scan && !db.Profile.RemoteRead:
			err = fmt.Errorf("the upstream has no remote read: %w", samples.ErrUnsupported)
		case scan && n != root && db.Profile.Foreign != "":
			err = fmt.Errorf("%s: %w", db.Profile.Foreign, samples.ErrUnsupported)
		}
	})
	return err
}

// aboveMetricScans repeats the conditions of each metric's scan that SQL reads in a filter above
// it. The scan itself then only has to use them to read less.
func aboveMetricScans(root ir.Node) ir.Node {
	done := map[ir.ID]ir.Node{}
	var visit func(n ir.Node) ir.Node
	visit = func(n ir.Node) ir.Node {
		if out, ok := done[n.ID()]; ok || n.Traits().Has(ir.OnGrid) {
			return cmp.Or(out, n)
		}
		out := ir.MapInputs(n, visit)
		if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric {
			whole, columns := *ir.ScanAll(scan.Table), make([]ir.Expr, len(scan.Columns))
			for i, c := range scan.Columns {
				columns[i] = ir.VectorSchema.Ref(c)
			}
			whole.Where = scan.Where
			out = ir.Select(ir.Where(whole.Build(), scan.Where), columns...)
		}
		done[n.ID()] = out
		return out
	}
	return visit(root)
}

// folded gives the rows of the nodes that only the folded layout can run.
func (db *Database) folded(ctx context.Context, n ir.Node, params map[string]ir.Value) (table.Table, error) {
	bind := func(n ir.Node) ir.Node {
		return n.MapExprs(func(e ir.Expr) ir.Expr {
			if bound, err := kernel.Bind(e, params); err == nil && (e.Traits().Has(ir.Parametric) || !n.Traits().Has(ir.OnGrid)) {
				return bound
			}
			return e // what cannot be bound fails where it is evaluated
		})
	}
	switch n := n.(type) {
	case *ir.Scan:
		if scan, ok := bind(n).(*ir.Scan); ok && n.Table.Metric {
			return db.rawRows(ctx, scan)
		}
	case *ir.WithGrid:
		grid, end, err := gridOf(ir.ExprsOf(bind(n)))
		if err != nil {
			return nil, err
		}
		relation, err := db.Series(ctx, ir.Transform(n.Input, bind), grid, end)
		if err != nil && !errors.Is(err, series.ErrWarning) {
			return nil, err
		}
		return Unfold(relation, n.Schema()), nil
	}
	return nil, nil //nolint:nilnil // the engine's way to be told "not mine"
}

func gridOf(bounds []ir.Expr) (grid series.Grid, end int64, err error) {
	const maxSteps, day = 11_000, 24 * time.Hour
	var ms [3]int64
	for i, e := range bounds {
		v, err := kernel.Evaluate(e)
		if err != nil {
			return grid, 0, err
		}
		if v.Null {
			return series.Grid{Step: 1}, 0, nil
		}
		ms[i] = series.FloorDiv(v.Int, 1000) + (int64(v.Months)*30+int64(v.Days))*day.Milliseconds()
	}
	if ms[2] <= 0 || ms[1] < ms[0] || (ms[1]-ms[0])/ms[2] > maxSteps {
		return grid, 0, sqlstate.InvalidParameterValue.Errorf("promql() needs an end that is not before its start, and a positive step that gives at most 11,000 points")
	}
	return series.NewGrid(ms[0], ms[1], ms[2]), ms[1], nil
}

// Unfold returns a folded relation as rows.
func Unfold(r *series.Relation, schema ir.Schema) table.Table {
	rows, hasHistograms := r.Rows, r.HasHistograms()
	return generated(func() func() (*vector.Batch, error) {
		rest := rows
		return func() (*vector.Batch, error) {
			if hasHistograms {
				return nil, errHistogram
			}
			texts, floats := make([][]string, len(schema)), make([][]float64, len(schema))
			var times []int64
			for ; len(rest) > 0 && len(times) < vector.BatchRows; rest = rest[1:] {
				for i, cell := range rest[0].Live {
					if series.IsAbsent(cell) {
						continue
					}
					times = append(times, r.Grid.At(rest[0].From+i)*1000)
					for c, column := range rest[0].Columns {
						if column.Cells != nil {
							floats[c] = append(floats[c], column.Cells[i])
						} else {
							texts[c] = append(texts[c], column.Text)
						}
					}
				}
			}
			b := &vector.Batch{Rows: len(times)}
			for c, column := range schema {
				switch column.Type.Kind {
				case ir.TimestampTZ:
					b.Columns = append(b.Columns, vector.Of(times...))
				case ir.Float64:
					b.Columns = append(b.Columns, vector.Of(floats[c]...))
				default:
					b.Columns = append(b.Columns, vector.Of(texts[c]...))
				}
			}
			return b, nil
		}
	})
}

// rawRows reads at least the samples that a metric's scan chooses.
func (db *Database) rawRows(ctx context.Context, scan *ir.Scan) (table.Table, error) {
	if err := db.canRead(scan); err != nil {
		return nil, err
	}
	from, to := int64(0), db.Now().Add(24*time.Hour).UnixMilli()
	for _, condition := range ir.Conjuncts(scan.Where) {
		c, ok := condition.(*ir.Call)
		if !ok || c.Fn.Flipped == nil {
			continue
		}
		fn, subject, limit := c.Fn, c.Args[0], c.Args[1]
		if limit.ID() == ir.TimeColumn.ID() {
			fn, subject, limit = fn.Flipped, limit, subject
		}
		if v, constant := ir.ConstOf(limit); constant && !v.Null && subject.ID() == ir.TimeColumn.ID() {
			if fn == ir.Ge || fn == ir.Gt || fn == ir.Eq {
				from = max(from, series.FloorDiv(v.Int, 1000))
			}
			if fn == ir.Le || fn == ir.Lt || fn == ir.Eq {
				to = min(to, series.FloorDiv(v.Int, 1000))
			}
		}
	}
	all, err := db.reader().Select(ctx, scan, from, max(from, to))
	return generated(func() func() (*vector.Batch, error) {
		var decoder samples.Decoder
		rest := all
		return func() (*vector.Batch, error) {
			var labels []string
			var points samples.Points
			for ; len(rest) > 0 && len(labels) < vector.BatchRows; rest = rest[1:] {
				p, err := decoder.Decode(&rest[0], from, to)
				if err != nil {
					return nil, err
				}
				p.DropStale()
				for i, t := range p.T {
					points.Add(t*1000, p.V[i])
				}
				labels = append(labels, slices.Repeat([]string{string(rest[0].Labels)}, len(p.T))...)
			}
			return &vector.Batch{Rows: len(labels), Columns: []*vector.Vector{vector.Of(labels...), vector.Of(points.T...), vector.Of(points.V...)}}, nil
		}
	}), err
}

// generated is a table whose rows are made as they are scanned: it starts a pass, which gives
// batches of any size until an empty one.
type generated func() func() (*vector.Batch, error)

func (g generated) Scan(context.Context) (table.Scan, error) { return pass(g()), nil }

type pass func() (*vector.Batch, error)

func (pass) Close() {}

func (p pass) Next() (table.Morsel, error) {
	b, err := p()
	if err != nil || b.Rows == 0 {
		return nil, err
	}
	return table.Sliced(b.Rows, func(column, from, to int) (*vector.Vector, error) { return b.Columns[column].Slice(from, to), nil }), nil
}
