package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/access"
	"github.com/asapd/asapd/internal/datadir"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/promapi"
	"github.com/asapd/asapd/internal/sidecar"
	"github.com/asapd/asapd/internal/ui"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/workload"
)

type serveCommand struct {
	Workload    []string `arg:"" optional:"" help:"Workload files, dashboards, rules or folders. Without any, asapd learns from its traffic."`
	Plan        string   `placeholder:"FILE" help:"Build the states of this plan file instead of planning."`
	Listen      string   `default:"127.0.0.1:9095" placeholder:"ADDR" help:"Where to serve HTTP (default ${default})."`
	DataDir     string   `placeholder:"DIR" help:"Keep states, the plan and what was learned here. Without it, nothing survives a restart."`
	Learn       bool     `help:"Also plan for the traffic that the workload does not name. Without queries, this is always on."`
	Shadow      bool     `help:"Forward every query, and only compare the states' answers with the upstream's."`
	WebConfig   string   `placeholder:"FILE" help:"TLS and basic authentication, as Prometheus's web configuration."`
	AllowWrites bool     `help:"Also proxy the upstream's write and admin routes."`
	LogFormat   string   `enum:"text,json" default:"text" help:"text or json."`
	inputs
}

func (*serveCommand) Help() string {
	return "Example:\n\n    asapd serve dashboards/ --upstream http://127.0.0.1:9090\n\nThen point Grafana's Prometheus data source at http://127.0.0.1:9095."
}

func (p *process) logger(format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(p.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(p.stderr, nil))
}

func (c *serveCommand) Run(p *process) error {
	files := &watched{}
	w, err := c.workloadFrom(files, c.Workload)
	if err != nil {
		return err
	}
	id, err := c.identity(w)
	if err != nil {
		return err
	}
	if id == nil {
		return usage("serve needs --upstream, or a workload file with an upstream")
	}
	if id.WebAuth, err = access.WebAuthenticates(c.WebConfig); err != nil {
		return err
	}
	config := sidecar.Config{Workload: w, Log: p.logger(c.LogFormat), Shadow: c.Shadow, Seed: rand.Uint64()}
	config.Learn = c.Plan == "" && (c.Learn || len(w.Queries) == 0)
	if config.Costs, err = c.costs(); err != nil {
		return err
	}
	if c.Plan != "" {
		if config.PlanFile, err = os.ReadFile(c.Plan); err != nil {
			return err
		}
	}
	if c.DataDir != "" {
		if config.Credentials, err = id.Digest(); err != nil {
			return err
		}
		if config.Dir, err = datadir.Open(c.DataDir, config.Log); err != nil {
			return err
		}
		defer config.Dir.Close()
	}
	listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", c.Listen)
	if err != nil {
		return err
	}
	limitMemory(w)
	s := newService(config, id, c.AllowWrites)
	ctx, stop := context.WithCancel(p.ctx)
	defer stop()
	go c.watch(ctx, files, w, s.sidecar)
	return s.serve(ctx, listener, c.WebConfig)
}

// limitMemory makes the collector keep the whole process near the budget, unless GOMEMLIMIT says otherwise.
func limitMemory(w *workload.Workload) {
	const base = 80 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(planner.Memory(w)/4*5 + base)
	}
}

// service is a sidecar behind its API.
type service struct {
	sidecar *sidecar.Sidecar
	api     *promapi.Server
}

func newService(config sidecar.Config, id *access.Identity, allowWrites bool) *service {
	config.Upstream, config.Tenant = prom.NewClient(id.URL, id.Own), id.Tenant
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s := &service{sidecar: sidecar.New(config)}
	s.sidecar.Register(registry)
	s.api = promapi.New(promapi.Config{Sidecar: s.sidecar, Identity: id, AllowWrites: allowWrites, Log: config.Log, Registry: registry})
	s.api.HandleStatus(s.sidecar.Status, s.sidecar.Plan)
	s.api.Handle("/asap/", ui.Handler(s.sidecar.Status, s.sidecar.Plan, s.api.Upstream()))
	return s
}

// drainTime is how long requests in flight get to finish at shutdown.
const drainTime = 25 * time.Second

// serve feeds the states and answers requests until the context ends, and then drains.
func (s *service) serve(ctx context.Context, listener net.Listener, webConfig string) error {
	log := s.sidecar.Log
	server := &http.Server{
		Handler: s.api, ReadHeaderTimeout: 30 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 4 * promapi.MaxQueryLength, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.sidecar.Run(ctx) })
	group.Go(func() error {
		if err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &webConfig}, log); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		if server.Shutdown(draining) != nil {
			log.Warn("requests were still in flight when the time to drain ran out")
			return server.Close()
		}
		return nil
	})
	return group.Wait()
}
