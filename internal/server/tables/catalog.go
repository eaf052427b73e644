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
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// catalog is one version of each table, the upstream's metrics, and the tables that describe the former.
type catalog struct {
	*database.Database
	versions versions
	stages   *planner.Planner
	// find looks a name up in PostgreSQL. It is nil for a caller who sees none of its tables.
	find func(name string) *remoteTable
}

func (s *Service) catalog(ctx context.Context, v versions, standing Standing) *catalog {
	config := database.Config{Profile: prom.DefaultProfile()}
	if s.config.Series != nil {
		if profile, probed := s.config.Series.Profile(); probed {
			config.Profile, config.Upstream = profile, s.config.Series.Upstream
		}
	}
	c := &catalog{Database: database.New(ctx, config), versions: v}
	if s.postgres != nil && standing == Stranger {
		c.versions = maps.Clone(v)
		maps.DeleteFunc(c.versions, func(name string, _ *growing.Version) bool { return s.setup.Load().isFound(name) })
	} else if s.postgres != nil {
		c.find = func(name string) *remoteTable { return s.find(ctx, name) }
	}
	c.stages = &planner.Planner{Upstream: config.Profile.ForPlanner("", ""), Catalog: c, Costs: s.config.Costs, Disabled: s.config.DisabledRules}
	for _, version := range c.versions {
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
	c := s.catalog(ctx, described, SignedIn)
	if s.postgres == nil {
		return c
	}
	return postgres.Catalog{Catalog: c, Server: s.postgres, Tables: func(name string) *postgres.Table { return s.versions().postgresTable(name) }}
}

func (c *catalog) Names() []string {
	return append(c.Database.Names(), slices.Sorted(maps.Keys(c.versions))...)
}

func (c *catalog) Table(name string) (*ir.Table, error) {
	columns := pgcatalog.Columns(name)
	v := c.versions[name]
	if v == nil && columns == nil && c.find != nil {
		if r := c.find(name); r != nil {
			v = r.last.Load().Version
		}
	}
	if v != nil && (c.find == nil || !isMissing(v.Err)) {
		return v.Table, v.Err
	}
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
