package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/asapd/asapd/workload"
)

// watched is the disk, and a record of each file and folder as it was when it was looked at.
type watched struct{ seen map[string]string }

func version(name string) string {
	info, err := disk{}.Stat(name)
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func (w *watched) note(name string) {
	if w.seen == nil {
		w.seen = map[string]string{}
	}
	if w.seen[name] == "" {
		w.seen[name] = version(name)
	}
}

func (w *watched) Open(name string) (fs.File, error) {
	w.note(name)
	return disk{}.Open(name)
}

func (w *watched) Stat(name string) (fs.FileInfo, error) {
	w.note(name)
	return disk{}.Stat(name)
}

func (w *watched) changed() bool {
	for name, was := range w.seen {
		if version(name) != was {
			return true
		}
	}
	return false
}

// watch reads the workload again when one of its files or Grafana changes, and on SIGHUP. It polls, which
// also sees a ConfigMap's swap of links.
func (c *serveCommand) watch(ctx context.Context, files *watched, dashboards *grafanaPoller, current *workload.Workload, s *service) {
	hangups, ticker, pollTimer := make(chan os.Signal, 1), time.NewTicker(time.Second), time.NewTimer(c.GrafanaPoll)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	defer ticker.Stop()
	dashboards.reportFault(s.Server)
	var polled <-chan poll // nil unless Grafana is being read
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			if polled == nil {
				pollTimer.Reset(0)
			}
		case <-pollTimer.C:
			polled = dashboards.begin(ctx)
			continue
		case result := <-polled:
			polled = nil
			pollTimer.Reset(c.GrafanaPoll)
			if ctx.Err() != nil {
				return
			}
			changed := dashboards.take(result.snapshot, result.err)
			dashboards.reportFault(s.Server)
			if !changed {
				continue
			}
		case <-ticker.C:
			if !files.changed() {
				continue
			}
		}
		again := &watched{}
		w, err := c.workloadFrom(again, c.Workload)
		if err == nil {
			err = dashboards.addTo(w)
		}
		for name := range files.seen { // a load that failed early did not reach them all
			again.note(name)
		}
		files = again
		if err != nil {
			s.log.Error("the workload cannot be read; the old plan stays", "error", err)
			s.ReloadFailed("the workload cannot be read, so the old plan stays: " + err.Error())
			continue
		}
		if w.Upstream != current.Upstream || !slices.Equal(w.Replicas, current.Replicas) || !slices.Equal(w.IdentityHeaders, current.IdentityHeaders) {
			s.log.Warn("the workload names another upstream, replica or identity header, which takes a restart")
		}
		if w.Postgres != current.Postgres {
			s.log.Warn("the workload names another PostgreSQL, which takes a restart")
		}
		if w.Grafana != current.Grafana || w.GrafanaTokenFile != current.GrafanaTokenFile {
			s.log.Warn("the workload names another Grafana or token file, which takes a restart")
		}
		if w.Parameters.Encode() != current.Parameters.Encode() {
			s.log.Warn("the data source has other custom parameters; requests with them are forwarded until a restart")
		}
		unreadable := keepBroken(w, current)
		current = w
		s.log.Info("the workload was read again", "queries", len(w.Queries))
		limitMemory(w)
		s.Reload(ctx, w)
		for _, broken := range unreadable {
			s.ReloadFailed(broken.File + " cannot be read, so its old queries stay: " + broken.Reason)
			s.log.Error("a file cannot be read; its old queries stay", "file", broken.File, "error", broken.Reason)
		}
	}
}

// keepBroken gives a workload the old queries of each file in a folder that can no longer be read.
func keepBroken(w, old *workload.Workload) (broken []workload.Skipped) {
	for _, skipped := range w.Skipped {
		from := func(q workload.Query) bool { return q.File == skipped.File }
		if skipped.Name == "" && !slices.ContainsFunc(w.Queries, from) && slices.ContainsFunc(old.Queries, from) {
			broken = append(broken, skipped)
			w.Queries = append(w.Queries, slices.DeleteFunc(slices.Clone(old.Queries), func(q workload.Query) bool { return !from(q) })...)
		}
	}
	return broken
}
