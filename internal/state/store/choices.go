package store

import (
	"slices"
	"sync"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// choices remembers which series of a head each scan chooses, since a head has a whole metric and
// a panel may want one pod of it.
type choices struct {
	mu        sync.Mutex
	positions map[ir.ID][]int32
	size      int
}

func (h *Head) keepChoices(before *Head) {
	sameLabels := func(a, b samples.Series) bool { return a.Labels == b.Labels }
	h.chosen = before.chosen
	if h.chosen == nil || !slices.EqualFunc(h.Series, before.Series, sameLabels) {
		h.chosen = &choices{}
	}
}

// Select returns the series that a scan chooses.
func (h *Head) Select(scan *ir.Scan) ([]samples.Series, error) {
	positions, err := h.positionsOf(scan)
	if err != nil || len(positions) == len(h.Series) {
		return h.Series, err
	}
	chosen := make([]samples.Series, len(positions))
	for i, position := range positions {
		chosen[i] = h.Series[position]
	}
	return chosen, nil
}

// Count returns how many series a scan chooses.
func (h *Head) Count(scan *ir.Scan) int {
	positions, _ := h.positionsOf(scan) // a scan that cannot be evaluated chooses none
	return len(positions)
}

func (h *Head) positionsOf(scan *ir.Scan) ([]int32, error) {
	const perSeries, perScan = 16, 8 // so that the positions take less than the series' headers
	if len(h.Series) == 0 {
		return nil, nil
	}
	c := h.chosen
	c.mu.Lock()
	positions, known := c.positions[scan.ID()]
	c.mu.Unlock()
	if known {
		return positions, nil
	}
	keep, err := series.Keeper(scan.Where)
	if err != nil {
		return nil, err
	}
	for i := range h.Series {
		if keep(h.Series[i].Labels) {
			positions = append(positions, int32(i))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.positions == nil || c.size > perSeries*len(h.Series) {
		c.positions = map[ir.ID][]int32{}
		c.size = 0
	}
	c.positions[scan.ID()] = positions
	c.size += perScan + len(positions)
	return positions, nil
}
