package pass2

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// rangeRead is the raw samples that a range query could be computed from.
type rangeRead struct {
	source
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
	head := coverage.HeadFor(n, 0, g.Range, p.Lookback)
	i, _ := slices.BinarySearch(reaches, head.Delay+head.Retention)
	if i == len(reaches) {
		return
	}
	metric := scan.Table.Name
	if p.rangeReads[metric] == nil {
		p.metrics = append(p.metrics, metric)
	}
	p.rangeReads[metric] = append(p.rangeReads[metric], &rangeRead{p.from, scan, reaches[i]})
}

// shareSamples proposes to hold each metric's samples once, for all the selectors over it: as they
// are written, and as far as filters narrow them.
func (p *proposer) shareSamples() {
	for _, metric := range p.metrics {
		for _, reads := range byRole(p.rangeReads[metric]) {
			var scans []*ir.Scan
			for _, read := range reads {
				scans = append(scans, read.scan)
			}
			shared := coverage.CommonScan(scans)
			rules := rulesOf(reads)
			for _, read := range reads {
				p.propose(&coverage.State{Kind: coverage.Head, Def: shared, Retention: read.reach, ForRanges: true, Origin: shareSamples}, rules)
			}
		}
	}
}
