package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/source/grafana"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

// grafanaClient returns a client for the workload's Grafana, or nil if it has none.
func grafanaClient(w *workload.Workload) (*grafana.Client, error) {
	if w.Grafana == "" && w.GrafanaTokenFile != "" {
		return nil, usage("--grafana-token-file needs --grafana")
	}
	if w.Grafana == "" {
		return nil, nil
	}
	return grafana.NewClient(w.Grafana, w.GrafanaTokenFile)
}

// readGrafana completes a workload for a command that reads Grafana once.
func readGrafana(p *process, w *workload.Workload) error {
	client, err := grafanaClient(w)
	if err != nil {
		return err
	}
	var snapshot *grafana.Snapshot
	if client != nil {
		snapshot, err = client.Read(p.ctx, nil)
	}
	if err != nil {
		return err
	}
	notes, err := addDashboards(w, snapshot)
	for _, note := range notes {
		fmt.Fprintln(p.stderr, "asapd: Grafana:", report.Plain(note))
	}
	return err
}

// addDashboards adds those of a snapshot, which may be nil, and keeps only the chosen data source's panels.
func addDashboards(w *workload.Workload, snapshot *grafana.Snapshot) (notes []string, _ error) {
	if snapshot != nil {
		return snapshot.AddTo(w)
	}
	if w.DataSource != "" {
		w.KeepDataSource(workload.DataSource{UID: w.DataSource})
	}
	return nil, nil
}

// grafanaFile is where the data directory keeps the last snapshot, for a start while Grafana is down.
const grafanaFile = "grafana"

// grafanaPoller follows the Grafana of a running server.
type grafanaPoller struct {
	client *grafana.Client // nil if there is no Grafana
	dir    *datadir.Dir    // nil if there is none
	log    *slog.Logger
	last   *grafana.Snapshot // nil until Grafana has been read
	fault  string            // of the last poll
}

// startGrafana adds Grafana's dashboards to the first workload. A Grafana that is down does not stop the
// start. One that refuses the token does, unless an earlier snapshot is stored.
func (c *serveCommand) startGrafana(ctx context.Context, w *workload.Workload, config server.Config) (*grafanaPoller, error) {
	if c.GrafanaPoll <= 0 {
		return nil, usage("--grafana-poll must be above zero")
	}
	client, err := grafanaClient(w)
	if err != nil {
		return nil, err
	}
	g := &grafanaPoller{client: client, dir: config.Dir, log: config.Log}
	if client == nil {
		return g, g.addTo(w)
	}
	g.restore()
	snapshot, err := client.Read(ctx, g.last)
	if g.last == nil && grafana.IsRefusal(err) {
		return nil, err
	}
	g.take(snapshot, err)
	return g, g.addTo(w)
}

func (g *grafanaPoller) restore() {
	if g.dir == nil {
		return
	}
	g.dir.Read(grafanaFile, func(content []byte) error {
		stored, err := grafana.Decode(content)
		if err == nil && stored.Address == g.client.Address() {
			g.last = stored
		}
		return err
	})
}

// take takes up the result of a poll, and reports whether Grafana has changed or has come back.
func (g *grafanaPoller) take(snapshot *grafana.Snapshot, err error) bool {
	if err != nil {
		if err.Error() != g.fault {
			g.log.Error("Grafana cannot be read; the dashboards that are known stay, and it is asked again", "error", err)
		}
		g.fault = err.Error()
		return false
	}
	cameBack := g.fault != ""
	if cameBack {
		g.log.Info("Grafana can be read again")
	}
	g.fault = ""
	if snapshot.Equal(g.last) {
		return cameBack
	}
	g.last = snapshot
	if g.dir != nil {
		if err := g.dir.Write(grafanaFile, snapshot.Encode()); err != nil {
			g.log.Warn("Grafana's dashboards are not saved", "error", err)
		}
	}
	return true
}

// reportFault counts the last poll as a failed reload, if it failed.
func (g *grafanaPoller) reportFault(s *server.Server) {
	if g.fault != "" {
		s.ReloadFailed("Grafana cannot be read, so the dashboards that are known stay: " + g.fault)
	}
}

// addTo adds the dashboards that are known to a workload.
func (g *grafanaPoller) addTo(w *workload.Workload) error {
	notes, err := addDashboards(w, g.last)
	for _, note := range notes {
		g.log.Warn("Grafana: " + note)
	}
	return err
}

// poll is the result of reading Grafana.
type poll struct {
	snapshot *grafana.Snapshot
	err      error
}

// begin reads Grafana in the background, so that a slow one does not hold up changes of files.
func (g *grafanaPoller) begin(ctx context.Context) <-chan poll {
	if g.client == nil {
		return nil
	}
	result, last := make(chan poll, 1), g.last
	go func() {
		snapshot, err := g.client.Read(ctx, last)
		result <- poll{snapshot, err}
	}()
	return result
}
