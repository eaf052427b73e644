package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/api/pgwire"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	"github.com/asapd/asapd/internal/api/ui"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

type serveCommand struct {
	Workload       []string      `arg:"" optional:"" help:"Workload files, dashboards, rules or folders. Without any, asapd learns from its traffic."`
	Plan           string        `placeholder:"FILE" help:"Build the states of this plan file instead of planning."`
	Listen         string        `default:"127.0.0.1:9095" placeholder:"ADDR" help:"Where to serve HTTP (default ${default})."`
	PgListen       string        `placeholder:"ADDR" help:"Also serve SQL here, as PostgreSQL does. Without a password, only on loopback."`
	PgPasswordFile string        `placeholder:"FILE" help:"The password of every PostgreSQL user. It also guards SQL, appends and the plan over HTTP."`
	PgTLSCert      string        `name:"pg-tls-cert" placeholder:"FILE" and:"pg-tls" help:"Require TLS of PostgreSQL clients, with this certificate."`
	PgTLSKey       string        `name:"pg-tls-key" placeholder:"FILE" and:"pg-tls" help:"The certificate's key."`
	DataDir        string        `placeholder:"DIR" help:"Keep states, appended rows, the plan and what was learned here. Without it, nothing survives a restart, and appends are refused."`
	Learn          bool          `help:"Also plan for the traffic that the workload does not name. Without queries, this is always on."`
	Shadow         bool          `help:"Forward every query, and only compare the states' answers with the upstream's."`
	WebConfig      string        `placeholder:"FILE" help:"TLS and basic authentication, as Prometheus's web configuration."`
	IdentityHeader []string      `placeholder:"NAME" help:"A header that changes what the upstream lets a caller see. Callers who send it are forwarded. Repeatable."`
	AllowHost      []string      `placeholder:"NAME" help:"A host name under which a loopback asapd may be reached, or whose web pages may call it. Repeatable."`
	AllowWrites    bool          `help:"Also proxy the upstream's write and admin routes, and all others that are not known to only read."`
	GrafanaPoll    time.Duration `default:"1m" placeholder:"1m" help:"How often Grafana is asked for changes."`
	LogFormat      string        `enum:"text,json" default:"text" help:"text or json."`
	feedChoice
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
	if err := planner.CheckRules(c.DisableRule); err != nil {
		return usageError{err}
	}
	if w.Upstream == "" && len(w.Tables) == 0 && w.Postgres == "" {
		return usage("serve needs --upstream, --postgres or --table, or a workload file with one of them")
	}
	id, err := c.identity(w)
	if err != nil {
		return err
	}
	gate, err := c.gate(id)
	if err != nil {
		return err
	}
	config := server.Config{Workload: w, Feed: c.Feed, DisabledRules: c.DisableRule, Log: p.logger(c.LogFormat), Shadow: c.Shadow, Seed: rand.Uint64()}
	config.Learn = c.Plan == "" && (c.Learn || len(w.Queries) == 0 && w.Grafana == "")
	if config.Costs, err = c.costs(); err != nil {
		return err
	}
	if c.Plan != "" {
		if config.PlanFile, err = os.ReadFile(c.Plan); err != nil {
			return err
		}
	}
	if c.DataDir != "" {
		if config.Dir, err = datadir.Open(c.DataDir, config.Log); err != nil {
			return err
		}
		defer config.Dir.Close()
	}
	dashboards, err := c.startGrafana(p.ctx, w, config)
	if err != nil {
		return err
	}
	if id != nil {
		id.Parameters = w.Parameters
	}
	if id != nil && config.Dir != nil {
		if config.Credentials, err = id.Digest(); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	limitMemory(w)
	s, err := newService(p.ctx, config, id, c.AllowWrites)
	if err != nil {
		return err
	}
	s.api.Gate = gate
	s.postgres.Password = gate.Password
	if c.PgListen != "" {
		if err := c.listenPostgres(p.ctx, s); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(p.ctx)
	defer stop()
	go c.watch(ctx, files, dashboards, w, s)
	return s.serve(ctx, listener, c.WebConfig)
}

// gate reads the secrets that guard the ports, and tells the identity, which may be nil, about its callers.
func (c *serveCommand) gate(id *access.Identity) (gate access.Gate, err error) {
	gate.Hosts = c.AllowHost
	gate.WebAuth, err = access.WebAuthenticates(c.WebConfig)
	if err != nil {
		return gate, err
	}
	if c.PgPasswordFile != "" {
		password, err := os.ReadFile(c.PgPasswordFile)
		if err != nil {
			return gate, fmt.Errorf("--pg-password-file: %w", err)
		}
		gate.Password = strings.TrimRight(string(password), "\r\n")
		if gate.Password == "" {
			return gate, fmt.Errorf("--pg-password-file: %s is empty", c.PgPasswordFile)
		}
	}
	if c.PgListen != "" && gate.Password == "" && (gate.WebAuth || id != nil && id.HasSecret()) {
		return gate, usage("--pg-listen needs --pg-password-file here, or it would give anyone what --web-config or the upstream's credentials guard")
	}
	if id == nil {
		return gate, nil
	}
	id.WebAuth = gate.WebAuth
	for _, name := range c.IdentityHeader {
		if _, err := workload.ParseHeaderName(name); err != nil {
			return gate, usageError{fmt.Errorf("--identity-header: %w", err)}
		}
		id.Headers = append(id.Headers, name)
	}
	return gate, nil
}

func (c *serveCommand) listenPostgres(ctx context.Context, s *service) (err error) {
	if c.PgTLSCert != "" {
		pair, err := tls.LoadX509KeyPair(c.PgTLSCert, c.PgTLSKey)
		if err != nil {
			return fmt.Errorf("--pg-tls-cert and --pg-tls-key: %w", err)
		}
		s.postgres.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if s.postgresListener, err = s.postgres.Listen(ctx, c.PgListen); err != nil {
		return fmt.Errorf("--pg-listen: %w", err)
	}
	s.log.Info("serving SQL as PostgreSQL", "address", s.postgresListener.Addr().String())
	return nil
}

// limitMemory lowers the default budget where the machine or the container is small, and makes
// the collector keep the whole process near the budget.
func limitMemory(w *workload.Workload) {
	if w.Memory == nil && memory.DefaultForServer() < planner.DefaultMemory {
		w.Memory = new(memory.DefaultForServer())
	}
	memory.LimitHeap(planner.Memory(w))
}

// service is a server behind its APIs.
type service struct {
	*server.Server
	api *promapi.Server
	log *slog.Logger

	postgres         *pgwire.Server
	postgresListener net.Listener // nil unless it is served
}

// newService starts a server. Its identity is nil if there is no upstream.
func newService(ctx context.Context, config server.Config, id *access.Identity, allowWrites bool) (*service, error) {
	if id != nil {
		config.Upstream = prom.NewClient(id.ReadURL(), id.Own)
		config.Tenant = id.Tenant
		config.NextServer = id.NextServer
	}
	core, err := server.New(ctx, config)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	core.Register(registry)
	api := promapi.New(promapi.Config{Series: core.Series, Identity: id, AllowWrites: allowWrites, Log: config.Log, Registry: registry})
	api.HandleStatus(core.Status, core.Plan)
	api.Handle("/asap/", ui.Handler(ui.Config{Status: core.Status, Plan: core.Plan, Requests: core.Requests, Upstream: api.Upstream()}))
	api.HandleInvalidate(core.Tables.Invalidate)
	sqlapi.Mount(api, core.Tables)
	return &service{Server: core, api: api, log: config.Log, postgres: &pgwire.Server{Service: core.Tables, Log: config.Log}}, nil
}

// drainTime is how long requests in flight get to finish at shutdown.
const drainTime = 25 * time.Second

// serve feeds the states and answers requests until the context ends, and then drains.
func (s *service) serve(ctx context.Context, listener net.Listener, webConfig string) error {
	log := s.log
	s.api.Gate.Address = listener.Addr()
	httpServer := &http.Server{
		Handler: s.api, ReadHeaderTimeout: 30 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 4 * promapi.MaxQueryLength, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(ctx) })
	if s.postgresListener != nil {
		group.Go(func() error { s.postgres.Serve(ctx, s.postgresListener); return nil })
	}
	group.Go(func() error {
		if err := web.Serve(listener, httpServer, &web.FlagConfig{WebConfigFile: &webConfig}, log); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving on %s: %w", listener.Addr(), err)
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		if httpServer.Shutdown(draining) != nil {
			log.Warn("requests were still in flight when the time to drain ran out")
			return httpServer.Close()
		}
		return nil
	})
	return group.Wait()
}
