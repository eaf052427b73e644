package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/asapd/asapd/internal/command/demo"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/state/datadir"
)

type demoCommand struct {
	Listen string `default:"127.0.0.1:9095" placeholder:"ADDR" help:"Where to keep serving (default ${default})."`
	Once   bool   `help:"Exit after the comparison."`
}

func (*demoCommand) Help() string { return "Example:\n\n    asapd demo --once" }

func (c *demoCommand) Run(p *process) (err error) {
	var listener net.Listener
	if !c.Once {
		if listener, err = new(net.ListenConfig).Listen(p.ctx, "tcp", c.Listen); err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		defer listener.Close()
	}
	d, log := demo.New(), p.logger("text")
	folder, err := os.MkdirTemp("", "asapd-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if err := d.AddEvents(folder); err != nil {
		return err
	}
	dir, err := datadir.Open(filepath.Join(folder, "_data"), log) // for appends; a table skips such a name
	if err != nil {
		return err
	}
	defer dir.Close()
	s, err := newService(p.ctx, server.Config{Workload: d.Workload, Dir: dir, Log: log}, d.Identity, false)
	if err != nil {
		return err
	}
	if err := s.Backfill(p.ctx); err != nil {
		return err
	}
	if err := d.Compare(p.ctx, p.stdout, s.api.Upstream(), s.api, s.CatchUp); err != nil {
		return err
	}
	if err := d.CompareSQL(p.ctx, p.stdout, s.Tables); err != nil || c.Once {
		return err
	}
	fmt.Fprintf(p.stdout, "\nServing as a Prometheus on http://%s until Ctrl-C. The plan is at http://%[1]s/asap/.\n", listener.Addr())
	go d.Scrape(p.ctx)
	return s.serve(p.ctx, listener, "")
}
