package live

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/database"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// catalog is one version of each table, the upstream's metrics, and the tables that describe the former.
type catalog struct {
	*database.Database
	versions versions
	setting  *planner.Setting
}

func (s *Service) catalog(ctx context.Context, v versions) *catalog {
	config := database.Config{Profile: prom.DefaultProfile()}
	if s.config.Sidecar != nil {
		if profile, probed := s.config.Sidecar.Profile(); probed {
			config.Profile, config.Upstream = profile, s.config.Sidecar.Upstream
		}
	}
	c := &catalog{Database: database.New(ctx, config), versions: v}
	c.setting = &planner.Setting{Profile: config.Profile, Catalog: c, Costs: s.config.Costs}
	for _, version := range v {
		if version.Err == nil {
			c.Add(version.Table, version.Rows)
		}
	}
	return c
}

func (c *catalog) Names() []string {
	return append(c.Database.Names(), slices.Sorted(maps.Keys(c.versions))...)
}

func (c *catalog) Table(name string) (*ir.Table, error) {
	if v := c.versions[name]; v != nil {
		return v.Table, v.Err
	}
	columns := systemColumns(name)
	if columns == nil {
		return c.Database.Table(name)
	}
	t := &ir.Table{Name: name, Columns: columns}
	c.Add(t, table.FromBatches(vector.FromRows(columns, c.systemRows(name))))
	return t, nil
}

// systemColumns returns the columns of one of PostgreSQL's own tables, or nil.
func systemColumns(name string) (columns ir.Schema) {
	names := map[string]string{
		"information_schema.schemata": "catalog_name schema_name",
		"information_schema.tables":   "table_catalog table_schema table_name table_type",
		"information_schema.columns":  "table_catalog table_schema table_name column_name ordinal_position is_nullable data_type",
		"pg_extension":                "extname extversion",
	}[strings.TrimPrefix(name, "pg_catalog.")]
	for name := range strings.FieldsSeq(names) {
		kind := ir.Text
		if name == "ordinal_position" {
			kind = ir.Int32
		}
		columns = append(columns, ir.Column{Name: name, Type: kind.Type()})
	}
	return columns
}

func (c *catalog) systemRows(system string) (rows [][]ir.Value) {
	text := ir.TextValue
	if system == "information_schema.schemata" {
		return [][]ir.Value{{text("asapd"), text("public")}}
	}
	for _, name := range slices.Sorted(maps.Keys(c.versions)) {
		switch v := c.versions[name]; {
		case v.Err != nil:
		case system == "information_schema.tables":
			rows = append(rows, []ir.Value{text("asapd"), text("public"), text(name), text("BASE TABLE")})
		case system == "information_schema.columns":
			for i, column := range v.Table.Columns {
				kind := column.Type.Kind.String()
				switch column.Type.Kind {
				case ir.Timestamp:
					kind = "timestamp without time zone"
				case ir.TimestampTZ:
					kind = "timestamp with time zone"
				}
				number := ir.Value{Type: ir.Int32.Type(), Int: int64(i + 1)}
				rows = append(rows, []ir.Value{text("asapd"), text("public"), text(name), text(column.Name), number, text("YES"), text(kind)})
			}
		}
	}
	return rows
}
