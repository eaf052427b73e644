package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd"
	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/command/setup"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// inputs are the flags that most commands share. Each overrides the workload file.
type inputs struct {
	Upstream         string   `placeholder:"URL" help:"The Prometheus to read from."`
	Replica          []string `placeholder:"URL" sep:"none" help:"A server with the upstream's targets, for when that is down. Repeatable."`
	UpstreamConfig   string   `placeholder:"FILE" help:"TLS and credentials for the upstream, as Prometheus's http_config."`
	Tenant           string   `placeholder:"ID" help:"The upstream's tenant (X-Scope-OrgID)."`
	Table            []string `placeholder:"NAME=PATH" sep:"none" help:"A table for SQL: a file, folder or glob of Parquet, CSV, NDJSON or Arrow, or the DSN of a ClickHouse. Repeatable."`
	Postgres         string   `placeholder:"DSN" help:"A PostgreSQL whose tables SQL can read, and which answers what asapd does not."`
	Memory           string   `placeholder:"1GiB" help:"The memory for states and queries together. SQL that needs more spills to disk."`
	Retention        string   `placeholder:"6h" help:"How far back states reach. By default, as far as their queries do."`
	Accuracy         string   `placeholder:"1%" help:"exact (the default), N%, 'rank N%' or best-effort."`
	Confidence       string   `placeholder:"0.99" help:"How sure an approximate bound must be."`
	Staleness        string   `placeholder:"15s" help:"How old the newest points may be; 0 asks the upstream for them."`
	Lateness         string   `placeholder:"1m" help:"How late a sample may arrive. By default, from the upstream's intervals."`
	ScrapeInterval   string   `placeholder:"30s" help:"The scrape interval of Grafana's data source, from which it derives steps. By default, from --grafana, or else the upstream's."`
	Grafana          string   `placeholder:"URL" help:"A Grafana whose dashboards belong to the workload."`
	GrafanaTokenFile string   `placeholder:"FILE" help:"The token of a service account that may read Grafana's dashboards and data sources."`
	DataSource       string   `name:"datasource" placeholder:"UID" help:"Plan only the panels of this data source of Grafana. Its name works too."`
	Costs            string   `placeholder:"FILE" help:"Cost constants written by asapd calibrate."`
	DisableRule      []string `placeholder:"NAME" help:"Switch a rule of Pass 1 off, and with it the states that it leads to. Repeatable."`
}

// feedChoice is the flag of the commands that plan how PromQL states are kept current.
type feedChoice struct {
	Feed coverage.Feed `enum:"pull,pushdown," default:"" placeholder:"pull|pushdown" help:"Compute PromQL states here from raw samples, or have the upstream compute them. By default, each has the cheaper feed."`
}

// disk opens paths as the user wrote them, absolute or with "..", which os.DirFS refuses.
type disk struct{}

func (disk) Open(name string) (fs.File, error)     { return os.Open(filepath.FromSlash(name)) }
func (disk) Stat(name string) (fs.FileInfo, error) { return os.Stat(filepath.FromSlash(name)) }

func override[T int64 | float64 | time.Duration | workload.Accuracy](stages **T, flag, text string, parse func(string) (T, error)) error {
	if text == "" {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		return usageError{fmt.Errorf("--%s: %w", flag, err)}
	}
	*stages = &value
	return nil
}

// workload reads the files and Grafana, and applies the flags.
func (in *inputs) workload(p *process, paths []string) (*workload.Workload, error) {
	w, err := in.workloadFrom(disk{}, paths)
	if err != nil {
		return nil, err
	}
	return w, readGrafana(p, w)
}

// requiredWorkload is workload for a command that has nothing to do without one.
func (in *inputs) requiredWorkload(p *process, paths []string) (*workload.Workload, error) {
	if len(paths) == 0 && in.Grafana == "" {
		return nil, usage("expected a workload file or folder, or --grafana")
	}
	return in.workload(p, paths)
}

// workloadFrom reads the files and applies the flags.
func (in *inputs) workloadFrom(files fs.FS, paths []string) (*workload.Workload, error) {
	slashed := make([]string, len(paths))
	for i, p := range paths {
		slashed[i] = filepath.ToSlash(p)
	}
	w, err := workload.Load(files, slashed...)
	if err != nil {
		return nil, err
	}
	for _, flag := range in.Table {
		name, path, ok := strings.Cut(flag, "=")
		if workload.IsDSN(name) || name == "" && workload.IsDSN(path) { // it may hold a password
			return nil, usage("--table: write NAME=DSN")
		}
		if !ok || name == "" || path == "" {
			return nil, usageError{fmt.Errorf("--table %s: write NAME=PATH", flag)}
		}
		i := slices.IndexFunc(w.Tables, func(t workload.Table) bool { return t.Name == name })
		if i < 0 {
			i, w.Tables = len(w.Tables), append(w.Tables, workload.Table{Name: name})
		}
		w.Tables[i].Locate(path)
	}
	w.Postgres = cmp.Or(workload.DSN(in.Postgres), w.Postgres)
	w.Upstream = cmp.Or(in.Upstream, w.Upstream)
	if in.Grafana != "" && in.Grafana != w.Grafana && w.Grafana != "" {
		w.GrafanaTokenFile = "" // it is for the file's Grafana
	}
	w.Grafana = cmp.Or(in.Grafana, w.Grafana)
	w.GrafanaTokenFile = cmp.Or(in.GrafanaTokenFile, w.GrafanaTokenFile)
	w.DataSource = cmp.Or(in.DataSource, w.DataSource)
	if len(in.Replica) > 0 {
		w.Replicas = in.Replica
	}
	return w, cmp.Or(
		override(&w.Memory, "memory", in.Memory, workload.ParseSize),
		override(&w.Retention, "retention", in.Retention, workload.ParseDuration),
		override(&w.Accuracy, "accuracy", in.Accuracy, workload.ParseAccuracy),
		override(&w.Confidence, "confidence", in.Confidence, workload.ParseConfidence),
		override(&w.Staleness, "staleness", in.Staleness, workload.ParseDuration),
		override(&w.Lateness, "lateness", in.Lateness, workload.ParseDuration),
		override(&w.ScrapeInterval, "scrape-interval", in.ScrapeInterval, workload.ParsePositiveDuration),
	)
}

// identity returns how to reach the workload's upstream, or nil if it has none.
func (in *inputs) identity(w *workload.Workload) (*access.Identity, error) {
	return setup.Identity(w, asapd.Options{UpstreamConfig: in.UpstreamConfig, Tenant: in.Tenant})
}

func (in *inputs) costs() (stage3.Costs, error) {
	costs := stage3.DefaultCosts
	if in.Costs == "" {
		return costs, nil
	}
	data, err := os.ReadFile(in.Costs)
	if err == nil {
		err = json.Unmarshal(data, &costs)
	}
	if err != nil {
		return costs, fmt.Errorf("--costs %s: %w", in.Costs, err)
	}
	return costs, nil
}

func (p *process) note(table, note string) {
	fmt.Fprintf(p.stderr, "asapd: table %s: %s\n", table, report.Plain(note))
}

// options returns the settings that the flags hold beside the workload's.
func (in *inputs) options(p *process) (asapd.Options, error) {
	costs, err := in.costs()
	return asapd.Options{UpstreamConfig: in.UpstreamConfig, Tenant: in.Tenant, Costs: costs, DisabledRules: in.DisableRule, Note: p.note}, err
}

// open readies a workload for the library's calls.
func (in *inputs) open(p *process, w *workload.Workload, feed coverage.Feed) (*asapd.Planner, error) {
	opts, err := in.options(p)
	if err != nil {
		return nil, err
	}
	opts.Feed = feed
	return asapd.Open(p.ctx, w, opts)
}

// connect is open for the commands that work below the library, on single queries or on states.
func (in *inputs) connect(p *process, w *workload.Workload) (*planner.Planner, *database.Database, error) {
	opts, err := in.options(p)
	if err != nil {
		return nil, nil, err
	}
	return setup.Connect(p.ctx, w, opts)
}
