package main

import (
	"encoding/json"
	"fmt"

	"github.com/asapd/asapd/internal/command/calibrate"
	"github.com/asapd/asapd/internal/command/wholefile"
	"github.com/asapd/asapd/internal/source/prom"
)

type calibrateCommand struct {
	Output string `short:"o" placeholder:"FILE" help:"Also write the constants to a file, for --costs."`
	inputs
}

func (*calibrateCommand) Help() string {
	return "Example:\n\n    asapd calibrate --upstream http://127.0.0.1:9090 -o costs.json\n    asapd plan dashboards/ --costs costs.json"
}

func (c *calibrateCommand) Run(p *process) error {
	w, err := c.workload(p, nil)
	if err != nil {
		return err
	}
	id, err := c.identity(w)
	if err != nil {
		return err
	}
	var upstream *prom.Client
	if id != nil {
		upstream = prom.NewClient(id.ReadURL(), id.Own)
	} else {
		fmt.Fprintln(p.stderr, "asapd: there is no --upstream, so Prometheus's engine is timed in this process, without a network")
	}
	result, err := calibrate.Run(p.ctx, upstream)
	if err != nil {
		return err
	}
	fmt.Fprintf(p.stderr, "asapd: fitted to %d runs; a prediction typically misses by a factor of %.2f, and at worst by %.2f\n", result.Runs, result.Typical, result.Worst)
	text, err := json.MarshalIndent(result.Costs, "", " ")
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(p.stdout, "%s\n", text); err != nil || c.Output == "" {
		return err
	}
	return wholefile.Write(wholefile.Of(c.Output, append(text, '\n')))
}
