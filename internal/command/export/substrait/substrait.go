// Package substrait writes the definition of each of a plan's states as a Substrait plan that DataFusion can run.
package substrait

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
)

// manifest lists an export.
type manifest struct {
	Version int                 `json:"version"`
	Tables  map[string][]column `json:"tables"` // what the plans read, with the Arrow types that they expect
	States  []state             `json:"states"`
	Omitted []export.Omission   `json:"omitted"`
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type state struct {
	ID         string          `json:"id"`
	Definition string          `json:"definition"`
	Columns    []column        `json:"columns"`
	Queries    []string        `json:"queries"`
	File       string          `json:"file,omitempty"` // in a folder
	Plan       json.RawMessage `json:"plan,omitempty"` // in one document
}

// Export is an [export.Target].
func Export(_ context.Context, in export.Input) (out export.Output, err error) {
	storage := substrait.Storage{}
	for name, rows := range in.Database.Env().Tables {
		if t, ok := rows.(*files.Table); ok {
			if storage[name], err = t.Stored(); err != nil {
				return out, err
			}
		}
	}
	m := manifest{Version: 1, Tables: map[string][]column{}, States: []state{}, Omitted: []export.Omission{}}
	for i := range in.Plan.States {
		s := &in.Plan.States[i]
		data, err := m.add(s, in.Planner, storage)
		if err != nil {
			m.Omitted = append(m.Omitted, export.Omission{Kind: "state", Name: s.ID, Reason: err.Error()})
			continue
		}
		out.Files = append(out.Files, export.File{Name: s.ID + ".substrait", Data: data})
	}
	if out.Text, err = m.encode(); err != nil {
		return out, err
	}
	for i := range m.States {
		m.States[i].File, m.States[i].Plan = out.Files[i].Name, nil
	}
	listing, err := m.encode()
	out.Files, out.Omitted = append(out.Files, export.File{Name: "manifest.json", Data: listing}), m.Omitted
	return out, err
}

func (m *manifest) encode() ([]byte, error) {
	data, err := json.MarshalIndent(m, "", " ")
	return append(data, '\n'), err
}

// add lists a state, and returns its binary plan.
func (m *manifest) add(s *planfile.State, stages *planner.Planner, storage substrait.Storage) (data []byte, err error) {
	if s.Kind != coverage.Table {
		return nil, errors.New("it holds PromQL, which Substrait has no operators for")
	}
	def := s.Spec.Def.(*ir.Aggregate)
	var q ir.Query
	if q.Root, err = stages.Choose(def, ir.Guarantee{}, ""); err == nil { // which drops the columns that are not read
		q.Root, err = substrait.Portable(q.Root)
	}
	if err != nil {
		return nil, err
	}
	listed := state{ID: s.ID, Definition: s.Definition, Queries: append([]string{}, s.Consumers...)}
	for i, c := range def.Schema() {
		name := fmt.Sprint("key", i+1)
		if i >= len(def.Keys) {
			name = fmt.Sprint("value", i-len(def.Keys)+1)
		}
		q.Names, listed.Columns = append(q.Names, name), append(listed.Columns, column{name, c.Type.String()})
	}
	if listed.Plan, err = storage.WriteJSON(q); err != nil {
		return nil, err
	}
	m.States = append(m.States, listed)
	ir.Walk(q.Root, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			m.addTable(scan, storage[scan.Table.Name])
		}
	})
	return storage.Write(q)
}

func (m *manifest) addTable(scan *ir.Scan, stored []arrow.DataType) {
	columns := append([]column{}, m.Tables[scan.Table.Name]...)
	for _, i := range substrait.ColumnsRead(scan) {
		c := scan.Table.Columns[i]
		t := vector.ArrowType(c.Type)
		if stored != nil && stored[i] != nil {
			t = stored[i]
		} else if c.Type.Kind == ir.Decimal {
			t = &arrow.Decimal128Type{Precision: int32(c.Type.Precision), Scale: int32(c.Type.Scale)}
		}
		if read := (column{c.Name, t.String()}); !slices.Contains(columns, read) {
			columns = append(columns, read)
		}
	}
	m.Tables[scan.Table.Name] = columns
}
