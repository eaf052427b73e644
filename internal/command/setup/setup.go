// Package setup connects a workload to its upstream and its tables, for the library and the commands.
package setup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// Options are the settings that a workload does not hold. The zero value has the defaults.
type Options struct {
	// UpstreamConfig names a file with TLS and credentials for the upstream, as Prometheus's http_config.
	UpstreamConfig string
	// Tenant is sent to the upstream as X-Scope-OrgID.
	Tenant string
	// Feed is the one feed that PromQL states may have. If it is empty, each has the cheaper.
	Feed coverage.Feed
	// Costs are constants that asapd calibrate measured.
	Costs stage3.Costs
	// DisabledRules names rules of Pass 1 to switch off.
	DisabledRules []string
	// Note, if set, is told what was assumed in reading a table.
	Note func(table, note string)
}

// OptionError is a setting that is not valid.
type OptionError struct{ error }

// Identity returns how to reach the workload's upstream, or nil if it has none.
func Identity(w *workload.Workload, opts Options) (*access.Identity, error) {
	if w.Upstream == "" && len(w.Replicas) > 0 {
		return nil, OptionError{errors.New("--replica needs --upstream")}
	}
	if w.Upstream == "" {
		return nil, nil
	}
	var servers []*url.URL
	for _, text := range append([]string{w.Upstream}, w.Replicas...) {
		address, err := prom.ParseURL(text)
		if err != nil {
			return nil, OptionError{err}
		}
		servers = append(servers, address)
	}
	id, err := access.New(servers[0], opts.UpstreamConfig, opts.Tenant)
	if err != nil {
		return nil, err
	}
	id.Headers = w.IdentityHeaders
	id.Parameters = w.Parameters
	return id, id.AddReplicas(servers[1:])
}

// Connect probes the workload's upstream, if it has one, and opens its tables. It gives the workload's
// dashboards the steps that follow from the upstream's scrape interval.
func Connect(ctx context.Context, w *workload.Workload, opts Options) (*planner.Planner, *database.Database, error) {
	stages := &planner.Planner{Upstream: planner.DefaultUpstream(), Costs: opts.Costs, Feed: opts.Feed, Disabled: opts.DisabledRules}
	if err := planner.CheckRules(opts.DisabledRules); err != nil {
		return nil, nil, OptionError{err}
	}
	id, err := Identity(w, opts)
	if err != nil {
		return nil, nil, err
	}
	var client *prom.Client
	profile := prom.DefaultProfile()
	if id != nil {
		client = prom.NewClient(id.ReadURL(), id.Own)
		profile, err = client.Probe(ctx)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", client.Address(), err)
		}
		stages.Upstream = profile.ForPlanner(client.Address(), id.Tenant)
		stages.Statistics = prom.Statistics{Client: client, Now: time.Now}
	}
	*w = *w.AtScrapeInterval(profile.ScrapeInterval)
	db := database.New(ctx, database.Config{Tables: w.Tables, Upstream: client, Profile: profile, Note: opts.Note})
	if w.Postgres != "" {
		db.Postgres, err = postgres.Open(ctx, w.Postgres)
		if err != nil {
			return nil, nil, OptionError{err}
		}
	}
	stages.Catalog = db.Catalog()
	if slices.ContainsFunc(w.Queries, func(q workload.Query) bool { return q.Language != workload.PromQL }) {
		err = db.Connect()
	}
	return stages, db, err
}
