// Package realprom starts real servers on loopback and loads them by remote write, for the tests
// and benchmarks that compare with them.
package realprom

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/internal/testkit/synth"
)

// Binary returns the program that an environment variable names.
func Binary(variable string) (string, error) {
	if path := os.Getenv(variable); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("set %s; `. .ci/tools` installs the programs and sets it", variable)
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() (string, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// Process is a running server.
type Process struct {
	URL string
	Log string // the file that holds its output

	command []string
	ready   string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Run starts a command that serves HTTP at an address, and waits until a path there answers.
func Run(ctx context.Context, dir, address, ready string, command ...string) (*Process, error) {
	p := &Process{URL: "http://" + address, Log: filepath.Join(dir, filepath.Base(command[0])+".log"), command: command, ready: ready}
	return p, p.Start(ctx)
}

// Prometheus starts a Prometheus that takes remote writes, with its files in dir.
func Prometheus(ctx context.Context, binary, dir, config string, flags ...string) (*Process, error) {
	address, err := FreeAddress()
	file := filepath.Join(dir, "prometheus.yml")
	if err := errors.Join(err, os.WriteFile(file, []byte(config), 0o600)); err != nil {
		return nil, err
	}
	return Run(ctx, dir, address, "/-/ready", append([]string{
		binary, "--config.file=" + file, "--storage.tsdb.path=" + filepath.Join(dir, "tsdb"), "--web.listen-address=" + address,
		"--web.enable-remote-write-receiver",
	}, flags...)...)
}

// VictoriaMetrics starts a single-node VictoriaMetrics, with its files in dir.
func VictoriaMetrics(ctx context.Context, binary, dir string, flags ...string) (*Process, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	return Run(ctx, dir, address, "/health", append([]string{binary, "-httpListenAddr=" + address, "-storageDataPath=" + filepath.Join(dir, "vm")}, flags...)...)
}

// Build compiles asapd into a folder, and returns the binary's path.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "asapd")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/asapd/asapd/cmd/asapd").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building asapd: %w\n%s", err, out)
	}
	return binary, nil
}

// Serve starts asapd serve on a free address.
func Serve(ctx context.Context, binary, dir string, args ...string) (*Process, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	return Run(ctx, dir, address, "/-/ready", append([]string{binary, "serve", "--listen", address}, args...)...)
}

// Until waits for a condition, and returns how long that took.
func Until(ctx context.Context, limit time.Duration, what string, holds func() bool) (time.Duration, error) {
	began := time.Now()
	for !holds() {
		if time.Since(began) > limit || ctx.Err() != nil {
			return 0, fmt.Errorf("gave up waiting for %s after %v", what, time.Since(began).Round(time.Second))
		}
		time.Sleep(20 * time.Millisecond)
	}
	return time.Since(began), nil
}

// Start starts the process, again if it was stopped.
func (p *Process) Start(ctx context.Context) error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.CommandContext(ctx, p.command[0], p.command[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }() // it ends by being killed
	for deadline := time.After(time.Minute); ; {
		if _, err := Get(ctx, p.URL+p.ready); err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
			p.Kill()
		}
		output, _ := os.ReadFile(p.Log) // whatever is there explains it
		return fmt.Errorf("%s did not become ready:\n%s", p.command[0], output[max(0, len(output)-2000):])
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill ends the process as kill -9 does, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Stop lets the process shut down in its own way, and waits for it.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	<-p.exited
	return nil
}

func do(r *http.Request) ([]byte, error) {
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %s", r.URL.Path, resp.Status, body)
	}
	return body, err
}

// Get returns the body of a successful answer.
func Get(ctx context.Context, url string) ([]byte, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return do(r)
}

// Write sends series to a remote-write URL.
func Write(ctx context.Context, url string, series []prompb.TimeSeries) error {
	body, err := (&prompb.WriteRequest{Timeseries: series}).Marshal()
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(snappy.Encode(nil, body)))
	if err != nil {
		return err
	}
	r.Header = http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}, "X-Prometheus-Remote-Write-Version": {"0.1.0"}}
	_, err = do(r)
	return err
}

// Loader writes a fleet's scrapes to some servers.
type Loader struct {
	Fleet synth.Exporter
	URLs  []string  // for remote write
	Next  time.Time // the end of the next scrape's interval
	// Relabel, if set, changes each series' labels. A series that is left without any is not written.
	Relabel func(labels.Labels) labels.Labels

	series []prompb.TimeSeries
}

// Until writes every scrape up to a time.
func (l *Loader) Until(ctx context.Context, end time.Time) error {
	const seriesAtOnce = 2000
	scrapesAtOnce := int(30 * time.Minute / l.Fleet.Interval()) // a head takes no samples much older than its newest
	for _, set := range l.Fleet.Labels()[len(l.series):] {
		if l.Relabel != nil {
			set = l.Relabel(set)
		}
		l.series = append(l.series, prompb.TimeSeries{Labels: prompb.FromLabels(set, nil)})
	}
	for !l.Next.After(end) {
		for i := range l.series {
			l.series[i].Samples = l.series[i].Samples[:0]
		}
		for n := 0; n < scrapesAtOnce && !l.Next.After(end); n, l.Next = n+1, l.Next.Add(l.Fleet.Interval()) {
			l.Fleet.Scrape(l.Next.UnixMilli(), func(s int, t int64, v float64) {
				l.series[s].Samples = append(l.series[s].Samples, prompb.Sample{Timestamp: t, Value: v})
			})
		}
		wanted := slices.DeleteFunc(slices.Clone(l.series), func(s prompb.TimeSeries) bool { return len(s.Labels) == 0 || len(s.Samples) == 0 })
		for some := range slices.Chunk(wanted, seriesAtOnce) {
			for _, url := range l.URLs {
				if err := Write(ctx, url, some); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Live writes each scrape when its time comes, until the context ends.
func (l *Loader) Live(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(l.Next)):
			if err := l.Until(ctx, time.Now()); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}
