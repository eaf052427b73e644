package files

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// sampledRows is how many of a table's first rows its statistics are taken from.
const sampledRows = 16 * vector.BatchRows

// Stats estimates the table's size and columns, from Parquet's metadata and from the first rows.
// It reads on every call, so keep the result.
func (t *Table) Stats(ctx context.Context) (ir.Stats, error) {
	return t.StatsOf(ctx, func(string) bool { return true })
}

// StatsOf is [Table.Stats] for the columns with some names. Of the others it knows nothing.
func (t *Table) StatsOf(ctx context.Context, wanted func(column string) bool) (ir.Stats, error) {
	samples := make([]columnSample, len(t.schema))
	for c, column := range t.schema {
		samples[c].wanted = wanted(column.Name)
	}
	sampled, whole, err := t.sample(ctx, samples)
	if err != nil {
		return ir.Stats{}, err
	}
	stats := ir.Stats{Rows: float64(sampled)}
	if !whole {
		var rows int64
		for _, m := range t.members {
			rows += m.rowCount()
		}
		stats.Rows = max(stats.Rows, float64(rows))
	}
	for c, column := range t.schema {
		if !samples[c].wanted {
			stats.Columns = append(stats.Columns, ir.ColumnStats{})
			continue
		}
		s := samples[c].estimate(float64(sampled), stats.Rows)
		if nulls, known := t.addMetadata(c, &s); known {
			s.Nulls = nulls
		} else if slices.Contains([]ir.Kind{ir.Date, ir.Timestamp, ir.TimestampTZ}, column.Type.Kind) {
			samples[c].extendTimes(&s, column.Type, stats.Rows/max(float64(sampled), 1))
		}
		if k := column.Type.Kind; (k == ir.Int64 || k == ir.Date) && s.Min != nil && !whole {
			s.Distinct = min(s.Distinct, float64(s.Max.Int)-float64(s.Min.Int)+1)
		}
		stats.Columns = append(stats.Columns, s)
	}
	return stats, nil
}

func (t *Table) sample(ctx context.Context, samples []columnSample) (rows int, whole bool, err error) {
	scan, err := t.Scan(ctx)
	if err != nil {
		return 0, false, err
	}
	defer scan.Close()
	for rows < sampledRows && err == nil {
		var m table.Morsel
		if m, err = scan.Next(); m == nil {
			return rows, true, err
		}
		for n := 1; n > 0 && rows < sampledRows && err == nil; rows += n {
			n, err = m.Next()
			for c := 0; c < len(samples) && n > 0; c++ {
				if !samples[c].wanted {
					continue
				}
				// A bad cell must not fail a query that never reads it.
				if v, err := m.Read(c, vector.All(n)); err == nil {
					samples[c].add(v, t.schema[c].Type)
				}
			}
		}
		if m.Close(); err == nil {
			err = ctx.Err()
		}
	}
	return rows, false, err
}

type columnSample struct {
	ir.ColumnStats
	wanted bool
	seen   *keys.Table
	counts []int32
	runs   float64 // stretches of equal neighbours
	kept   *vector.Vector
	random *rand.Rand // every column's gives the same numbers, and so keeps the same rows
}

// keep adds some of a batch's rows to the column's sample. They are drawn at random, since data is often periodic.
func (s *columnSample) keep(v *vector.Vector) {
	const oneIn = 8
	if s.kept == nil {
		s.kept = vector.New(v.Kind())
		s.random = rand.New(rand.NewPCG(1, 1))
		s.Sample = s.kept
	}
	var rows []int32
	for row := range int32(v.Len()) {
		if s.random.IntN(oneIn) == 0 {
			rows = append(rows, row)
		}
	}
	var some vector.Vector
	some.Gather(v, rows)
	s.kept.Append(&some)
}

func (s *columnSample) add(v *vector.Vector, t ir.Type) {
	if s.seen == nil {
		s.seen = keys.NewTable([]vector.Kind{v.Kind()})
	}
	s.keep(v)
	ids, fresh := s.seen.Insert([]*vector.Vector{v}, v.Len())
	s.counts = vector.Extended(s.counts, s.seen.Len())
	for i, id := range ids {
		if v.IsNull(i) {
			s.Nulls++
			continue
		}
		s.counts[id]++
		s.runs += float64(vector.Bit(i == 0 || id != ids[i-1]))
		if s.Width += 8; v.Kind() == vector.Texts {
			s.Width += float64(len(vector.Values[string](v)[i]) - 8)
		}
	}
	fresh = slices.DeleteFunc(slices.Clone(fresh), func(row int32) bool { return v.IsNull(int(row)) })
	if len(fresh) > 0 {
		widenBounds(&s.ColumnStats, v.Value(int(slices.MinFunc(fresh, vector.Comparer(v, v))), t))
		widenBounds(&s.ColumnStats, v.Value(int(slices.MaxFunc(fresh, vector.Comparer(v, v))), t))
	}
}

func widenBounds(s *ir.ColumnStats, v ir.Value) {
	if s.Min == nil || v.Compare(*s.Min) < 0 {
		s.Min = new(v)
	}
	if s.Max == nil || v.Compare(*s.Max) > 0 {
		s.Max = new(v)
	}
}

// estimate scales a sample up. The unseen values are estimated by Chao's formula, from how many were
// seen once and twice; but where equal values stand together, every part of the table brings new ones.
func (s *columnSample) estimate(sampled, rows float64) ir.ColumnStats {
	out, scale := s.ColumnStats, rows/max(sampled, 1)
	var seen, once, twice float64
	for _, count := range s.counts {
		seen, once, twice = seen+float64(vector.Bit(count > 0)), once+float64(vector.Bit(count == 1)), twice+float64(vector.Bit(count == 2))
	}
	out.Nulls, out.Width = s.Nulls*scale, s.Width/max(sampled-s.Nulls, 1)
	const batches = sampledRows / vector.BatchRows
	if out.Distinct = seen * scale; seen <= 1 {
		out.Distinct = seen
	} else if s.runs > seen+batches {
		out.Distinct = min(out.Distinct, seen+once*(once-1)/(2*(twice+1)))
	}
	out.Distinct = math.Round(out.Distinct)
	return out
}

// extendTimes moves a bound of a column of times to where a table that is so many times as long as its
// sample would end. A log is written in the order of time, so its first rows show only its first moments.
func (s *columnSample) extendTimes(stats *ir.ColumnStats, t ir.Type, scale float64) {
	if s.Min == nil || scale <= 1 || s.kept.Len() == 0 {
		return
	}
	first, last := s.kept.Value(0, t), s.kept.Value(s.kept.Len()-1, t)
	span := float64(s.Max.Int) - float64(s.Min.Int)
	drift := float64(last.Int) - float64(first.Int)
	const nearlyAll, farthest = 0.9, 1 << 60
	further := span * (scale - 1)
	if first.Null || last.Null || math.Abs(drift) < nearlyAll*span || further > farthest {
		return
	}
	low, high := *stats.Min, *stats.Max
	if drift > 0 {
		high.Int = max(high.Int, s.Max.Int+int64(further))
	} else {
		low.Int = min(low.Int, s.Min.Int-int64(further))
	}
	stats.Min, stats.Max = &low, &high
}

// addMetadata widens s by Parquet's statistics, and returns their count of NULLs if all files have them.
func (t *Table) addMetadata(column int, s *ir.ColumnStats) (nulls float64, known bool) {
	known = true
	for _, m := range t.members {
		f, isParquet := m.reader.(*parquetFile)
		at := m.positions[column]
		if !isParquet || at < 0 || at >= len(f.schema) || m.schema[at].Type != t.schema[column].Type {
			known = false
			continue
		}
		for group := range f.meta.RowGroups {
			bounds, n := f.statistics(group, at)
			if nulls += float64(n); bounds == nil {
				known = known && n > 0
				continue
			}
			widenBounds(s, bounds.Value(0, m.schema[at].Type))
			widenBounds(s, bounds.Value(1, m.schema[at].Type))
		}
	}
	return nulls, known
}
