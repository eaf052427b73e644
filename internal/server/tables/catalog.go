package tables

import (
	"context"
	"maps"
	"slices"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// catalog is one version of each table, the upstream's metrics, and the tables that describe the former.
type catalog struct {
	*database.Database
	versions versions
	stages   *planner.Planner
}

func (s *Service) catalog(ctx context.Context, v versions) *catalog {
	config := database.Config{Profile: prom.DefaultProfile()}
	if s.config.Series != nil {
		if profile, probed := s.config.Series.Profile(); probed {
			config.Profile, config.Upstream = profile, s.config.Series.Upstream
		}
	}
	c := &catalog{Database: database.New(ctx, config), versions: v}
	c.stages = &planner.Planner{Upstream: config.Profile.ForPlanner("", ""), Catalog: c, Costs: s.config.Costs, Disabled: s.config.DisabledRules}
	for _, version := range v {
		if version.Err == nil {
			c.Add(version.Table, version.Rows)
		}
	}
	return c
}

// Catalog describes the tables as they are now, to plan with. It has none of their rows, since a plan
// that kept those would keep all that are appended later too.
func (s *Service) Catalog(ctx context.Context) ir.Catalog {
	described := versions{}
	for name, v := range s.versions() {
		described[name] = &growing.Version{Table: v.Table, Err: v.Err}
	}
	return s.catalog(ctx, described)
}

func (c *catalog) Names() []string {
	return append(c.Database.Names(), slices.Sorted(maps.Keys(c.versions))...)
}

func (c *catalog) Table(name string) (*ir.Table, error) {
	if v := c.versions[name]; v != nil {
		return v.Table, v.Err
	}
	columns := pgcatalog.Columns(name)
	if columns == nil {
		return c.Database.Table(name)
	}
	var declared []*ir.Table
	for _, name := range slices.Sorted(maps.Keys(c.versions)) {
		if v := c.versions[name]; v.Err == nil {
			declared = append(declared, v.Table)
		}
	}
	t := &ir.Table{Name: name, Columns: columns}
	c.Add(t, table.FromBatches(vector.FromRows(columns, pgcatalog.Rows(name, declared))))
	return t, nil
}
