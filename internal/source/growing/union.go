package growing

import (
	"context"
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
)

// part is a file or an append.
type part struct {
	rows    table.Table
	columns ir.Schema
	stats   ir.Stats
}

func partOf(ctx context.Context, source *files.Table) part {
	stats, _ := source.Stats(ctx) // a bad cell is an error only for a query that reads it
	return part{source, source.Columns(), stats}
}

// widened returns the files' columns, changed so that they neither hide nor round what was appended.
func widened(columns ir.Schema, appended []part) ir.Schema {
	columns = slices.Clone(columns)
	for _, p := range appended {
		for _, c := range p.columns {
			if at := files.Position(columns, c.Name); at < 0 {
				columns = append(columns, c)
			} else if rounds(c.Type.Kind, columns[at].Type.Kind) {
				columns[at].Type = c.Type
			}
		}
	}
	return columns
}

// rounds reports whether a cast may drop a fraction, of a number or of a day.
func rounds(from, to ir.Kind) bool {
	return from.IsNumeric() && !from.IsInteger() && to.IsInteger() || from == ir.Float64 && to == ir.Float32 || from.IsTimestamp() && to == ir.Date
}

// union is some parts one after another, with their columns matched by name.
type union struct {
	columns ir.Schema
	parts   []part
}

func (u union) stats() ir.Stats {
	all := ir.Stats{Columns: make([]ir.ColumnStats, len(u.columns))}
	for _, p := range u.parts {
		mostSoFar := p.stats.Rows > all.Rows
		all.Rows += p.stats.Rows
		for i, c := range u.columns {
			at := files.Position(p.columns, c.Name)
			if at < 0 || at >= len(p.stats.Columns) || p.columns[at].Type != c.Type {
				continue
			}
			sum, s := &all.Columns[i], p.stats.Columns[at]
			if s.Distinct > p.stats.Rows/2 && p.stats.Rows > 100 { // values that hardly repeat in a part are new in each
				s.Distinct += sum.Distinct
			}
			sum.Distinct, sum.Nulls, sum.Width = max(sum.Distinct, s.Distinct), sum.Nulls+s.Nulls, max(sum.Width, s.Width)
			if mostSoFar {
				sum.Sample = s.Sample
			}
			if s.Min != nil && (sum.Min == nil || s.Min.Compare(*sum.Min) < 0) {
				sum.Min = s.Min
			}
			if s.Max != nil && (sum.Max == nil || s.Max.Compare(*sum.Max) > 0) {
				sum.Max = s.Max
			}
		}
	}
	return all
}

func (u union) Scan(ctx context.Context) (table.Scan, error) {
	return &unionScan{union: u, open: func(p part) (table.Scan, error) { return p.rows.Scan(ctx) }}, nil
}

type unionScan struct {
	union
	open  func(part) (table.Scan, error)
	inner table.Scan // of parts[0]; its morsels outlive it
}

func (s *unionScan) Close() {
	if s.inner != nil {
		s.inner.Close()
	}
	s.inner = nil
}

func (s *unionScan) Next() (m table.Morsel, err error) {
	for len(s.parts) > 0 {
		if s.inner == nil {
			if s.inner, err = s.open(s.parts[0]); err != nil {
				return nil, err
			}
		}
		switch m, err = s.inner.Next(); {
		case err != nil:
			return nil, err
		case m == nil:
			s.Close()
			s.parts = s.parts[1:]
		case slices.Equal(s.parts[0].columns, s.columns):
			return m, nil
		default:
			return conformed{m, s.parts[0].columns, s.columns}, nil
		}
	}
	return nil, nil
}

// conformed is a morsel with other columns than its table has.
type conformed struct {
	table.Morsel
	have, want ir.Schema
}

func (m conformed) Bounds(column int) *vector.Vector {
	if at := files.Position(m.have, m.want[column].Name); at >= 0 && m.have[at].Type == m.want[column].Type {
		return m.Morsel.Bounds(at)
	}
	return nil
}

func (m conformed) Read(column int, rows []int32) (*vector.Vector, error) {
	want := m.want[column]
	at := files.Position(m.have, want.Name)
	if at < 0 {
		return files.Nulls(want.Type, len(rows)), nil
	}
	v, err := m.Morsel.Read(at, rows)
	if err != nil {
		return nil, err
	}
	if v, err = files.Cast(v, m.have[at].Type, want.Type); err != nil {
		return nil, fmt.Errorf("column %q: %w", want.Name, err)
	}
	return v, nil
}

// each reads every cell of a part. A batch is valid only during the call.
func (p part) each(ctx context.Context, yield func(*vector.Batch) error) error {
	scan, err := p.rows.Scan(ctx)
	if err != nil {
		return err
	}
	defer scan.Close()
	for err == nil {
		var m table.Morsel
		if m, err = scan.Next(); m == nil {
			break
		}
		for b := vector.NewBatch(len(p.columns)); err == nil; {
			if b.Rows, err = m.Next(); b.Rows == 0 {
				break
			}
			for c := 0; c < len(p.columns) && err == nil; c++ {
				b.Columns[c], err = m.Read(c, vector.All(b.Rows))
			}
			if err == nil {
				err = yield(b)
			}
		}
		if m.Close(); err == nil {
			err = ctx.Err()
		}
	}
	return err
}
