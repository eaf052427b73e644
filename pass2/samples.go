package pass2

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// rangeRead is the raw samples that a range query could be computed from.
type rangeRead struct {
	scan  *ir.Scan // without its variables
	reach time.Duration
}

// reaches are how far back samples are held: a little over each of the usual ranges, for their windows.
var reaches = []time.Duration{
	80 * time.Minute, 7 * time.Hour, 25 * time.Hour, 50 * time.Hour, 8 * 24 * time.Hour, 32 * 24 * time.Hour,
}

func (p *proposer) noteRangeRead(n *ir.Sample, g coverage.Grid) {
	scan, ok := p.without(n.Input, choose(p.matchersOf(n), matcher.isVariable)).(*ir.Scan)
	if !ok || scan.Table.Name == "" {
		return
	}
	head := coverage.HeadFor(n, 0, g.Range, p.lookback)
	i, _ := slices.BinarySearch(reaches, head.Delay+head.Retention)
	if i == len(reaches) {
		return
	}
	metric := scan.Table.Name
	if p.rangeReads[metric] == nil {
		p.metrics = append(p.metrics, metric)
	}
	p.rangeReads[metric] = append(p.rangeReads[metric], rangeRead{scan, reaches[i]})
}

// shareSamples proposes to hold each metric's samples once, for all the selectors over it.
func (p *proposer) shareSamples() {
	for _, metric := range p.metrics {
		var scans []*ir.Scan
		for _, read := range p.rangeReads[metric] {
			scans = append(scans, read.scan)
		}
		shared := coverage.CommonScan(scans)
		for _, read := range p.rangeReads[metric] {
			p.propose(&coverage.State{Kind: coverage.Head, Def: shared, Retention: read.reach, ForRanges: true, Origin: shareSamples})
		}
	}
}
