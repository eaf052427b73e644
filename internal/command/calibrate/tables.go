package calibrate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

var tableQueries = []string{
	"SELECT sum(ms) FROM t",
	"SELECT sum(ms), max(who), min(code) FROM t",
	"SELECT count(*) FROM t WHERE code = 3 AND ms > 1",
	"SELECT route, count(*) FROM t GROUP BY 1",
	"SELECT route, code, count(*), avg(ms), max(ms) FROM t GROUP BY 1, 2",
	"SELECT code, median(ms) FROM t GROUP BY 1",
	"SELECT route, code, median(ms) FROM t GROUP BY 1, 2",
	"SELECT code, count(DISTINCT who) FROM t GROUP BY 1",
	"SELECT route, count(DISTINCT who) FROM t GROUP BY 1",
}

// tables times aggregates of a Parquet file, exactly and with sketches.
func (c *calibration) tables(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "asapd-calibrate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "t.parquet")
	if err := writeTable(path); err != nil {
		return err
	}
	db := database.New(ctx, database.Config{Tables: []workload.Table{{Name: "t", Path: path}}})
	stages, timed := &planner.Planner{Upstream: planner.DefaultUpstream(), Catalog: db}, map[ir.ID]bool{}
	model, err := stages.Model(ctx, nil, 0)
	if err != nil {
		return err
	}
	for _, text := range tableQueries {
		lowered, err := stages.Lower(workload.Query{Language: workload.SQL}, text)
		if err != nil {
			return err
		}
		for _, accuracy := range []ir.Guarantee{{}, {Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}} {
			plan, err := stages.Choose(lowered.Root, accuracy, "")
			if err == nil && !timed[plan.ID()] {
				timed[plan.ID()] = true
				err = c.measure(*model, func(m *stage3.Model) float64 { return m.Local(plan, coverage.Grid{}) },
					func() error { return db.Run(ctx, plan, func(*vector.Batch) error { return nil }) })
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func writeTable(path string) error {
	const groups, rows, routes = 8, 125_000, 50
	schema := vector.ArrowSchema(ir.Schema{
		{Name: "route", Type: ir.Text.Type()}, {Name: "code", Type: ir.Int64.Type()}, {Name: "who", Type: ir.Int64.Type()}, {Name: "ms", Type: ir.Float64.Type()},
	})
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w, err := pqarrow.NewFileWriter(schema, f, parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDictionaryFor("ms", false), parquet.WithDictionaryFor("who", false)), pqarrow.DefaultWriterProps())
	if err != nil {
		return cmp.Or(err, f.Close())
	}
	r := rand.New(rand.NewPCG(1, 1))
	route, code, who, ms := make([]string, rows), make([]int64, rows), make([]int64, rows), make([]float64, rows)
	for i := range rows {
		route[i] = fmt.Sprint("/route/", r.IntN(routes))
	}
	for range groups {
		for i := range rows {
			code[i], who[i], ms[i] = r.Int64N(8), r.Int64N(200_000), math.Exp(r.NormFloat64())
		}
		batch := vector.Batch{Rows: rows, Columns: []*vector.Vector{vector.Of(route...), vector.Of(code...), vector.Of(who...), vector.Of(ms...)}}
		record, err := batch.ToRecord(schema)
		if err == nil {
			err = w.Write(record)
		}
		if err != nil {
			return cmp.Or(err, w.Close())
		}
	}
	return w.Close()
}
