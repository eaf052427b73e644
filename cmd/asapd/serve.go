package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/access"
	"github.com/asapd/asapd/internal/promapi"
	"github.com/asapd/asapd/internal/sidecar"
	"github.com/asapd/asapd/internal/source/prom"
)

type serveCommand struct {
	Workload    []string `arg:"" optional:"" help:"Workload files, dashboards, rules or folders. Without any, asapd learns from its traffic."`
	Plan        string   `placeholder:"FILE" help:"Build the states of this plan file instead of planning."`
	Listen      string   `default:"127.0.0.1:9095" placeholder:"ADDR" help:"Where to serve HTTP (default ${default})."`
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
	w, err := c.workload(c.Workload)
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
	config := sidecar.Config{Workload: w, Log: p.logger(c.LogFormat)}
	if config.Costs, err = c.costs(); err != nil {
		return err
	}
	if c.Plan != "" {
		if config.PlanFile, err = os.ReadFile(c.Plan); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", c.Listen)
	if err != nil {
		return err
	}
	return newService(config, id, c.AllowWrites).serve(p.ctx, listener, c.WebConfig)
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
	s.api = promapi.New(promapi.Config{Sidecar: s.sidecar, Identity: id, AllowWrites: allowWrites, Log: config.Log, Registry: registry})
	s.api.HandleStatus(s.sidecar.Status, s.sidecar.Plan)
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
