package engine

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/ir"
)

// withInputs returns the same join over other inputs.
func (j *hashJoin) withInputs(build, probe ir.Node) *ir.Join {
	n := ir.Join{Kind: j.Kind, Left: probe, Right: build, On: j.On, Test: j.Test, BuildLeft: j.BuildLeft}
	if j.BuildLeft {
		n.Left, n.Right = build, probe
	}
	return n.Build()
}

// partitionKeys returns the keys that all partners share, and that have the same value each time.
func (j *hashJoin) partitionKeys() []ir.JoinKey {
	equalities, _ := j.Keys()
	return slices.DeleteFunc(slices.Clone(equalities), func(k ir.JoinKey) bool { return ir.TraitsOf(k.Left, k.Right).Has(ir.Volatile) })
}

// joinPartitions divides both sides by their keys, and joins each pair of partitions on its own.
func (r *run) joinPartitions(ctx context.Context, j *hashJoin, built spill.Table, d demand, s sink) error {
	keys := j.partitionKeys()
	salt := r.newSalt()
	build, forget := r.standIn(j.build.node, built)
	defer forget()
	builds, err := r.partition(ctx, build, j.demandOf(j.build, nil), j.build.keys(keys), salt)
	if err != nil {
		return err
	}
	defer builds.file.Close()
	built.File.Close() // Its rows are in the partitions now.
	probes, err := r.partition(ctx, j.probe.node, j.demandOf(j.probe, d.runtimeFilters), j.probe.keys(keys), salt)
	if err != nil {
		return err
	}
	defer probes.file.Close()
	for i := range partitionCount {
		if err := r.joinPartition(ctx, j, &builds.partitions[i], &probes.partitions[i], d, s); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) joinPartition(ctx context.Context, j *hashJoin, built, probed *partition, d demand, s sink) error {
	if probed.empty() && (built.empty() || !j.keeps(j.build)) {
		return nil
	}
	build, forgetBuild := r.standIn(j.build.node, built.Table)
	defer forgetBuild()
	probe, forgetProbe := r.standIn(j.probe.node, probed.Table)
	defer forgetProbe()
	return r.joinOrSpill(ctx, j.withInputs(build, probe), built.divisible, d, s)
}

// joinSlices is for a build side that no key divides. It holds a slice of it at a time, and reads the
// whole probe side for each. A probe row's verdict would need all slices, so then the sides change places.
func (r *run) joinSlices(ctx context.Context, j *hashJoin, built spill.Table, d demand, s sink) error {
	if j.needsVerdicts(j.probe) {
		build, forget := r.standIn(j.build.node, built)
		defer forget()
		swapped := ir.Join{Kind: j.Kind, Left: j.Left, Right: build, On: j.On, Test: j.Test, BuildLeft: true}
		return r.joinOrSpill(ctx, swapped.Build(), false, d, s)
	}
	return r.withBuffered(ctx, j.probe.node, j.demandOf(j.probe, d.runtimeFilters), joinPurpose, func(probe ir.Node) error {
		for rest := built.Blocks; len(rest) > 0; {
			n := blocksThatFit(rest, r.budget.room(), j.indexBytesPerRow(r.env.Workers))
			build, forget := r.standIn(j.build.node, spill.Table{File: built.File, Blocks: rest[:n]})
			err := r.joinWithin(ctx, newHashJoin(j.withInputs(build, probe), d), refuses, false, d, s)
			forget()
			if err != nil {
				return err
			}
			rest = rest[n:]
		}
		return nil
	})
}

// blocksThatFit returns how many of the first blocks can be held in some bytes, but at least one.
func blocksThatFit(blocks []spill.Block, room, bytesPerRow int64) int {
	const expansion = 2 // a text has a larger header in memory than on disk
	for i, block := range blocks {
		room -= expansion*int64(block.Bytes) + bytesPerRow*int64(block.Rows)
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(blocks)
}
