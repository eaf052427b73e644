package engine

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// verdict is what a row has found on the other side so far. A greater one overrides a lesser.
type verdict uint8

const (
	unmatched verdict = iota
	uncertain         // only partners for which a mark join's test is NULL
	matched
)

// side is one input of a join.
type side struct {
	node   ir.Node
	offset int // of its columns among those that the condition sees
	width  int
	left   bool
}

func (s side) of(columns []bool) []bool { return columns[s.offset:][:s.width] }

func (s side) keys(of []ir.JoinKey) (exprs []ir.Expr) {
	for _, k := range of {
		if s.left {
			exprs = append(exprs, k.Left)
		} else {
			exprs = append(exprs, k.Right)
		}
	}
	return exprs
}

// lookup is one way of finding a row's partners: by some keys, of which there may be none.
type lookup struct {
	keys    []ir.JoinKey
	test    ir.Expr // gives each pair's verdict; without it, that is verdict
	verdict verdict

	table *keys.Table
	// The build rows with key k are rows[starts[k]:starts[k+1]]; without starts, just rows[k].
	starts, rows []int32
}

// hashJoin holds one side in memory and streams the other past it.
type hashJoin struct {
	*ir.Join
	build, probe side
	residual     []ir.Expr
	lookups      []*lookup
	wanted       []bool // of both sides' columns, those that the consumer reads
	tested       []bool // and those that the residual or the test reads
	held         *account
	rows         *vector.Batch // of the build side
}

func newHashJoin(n *ir.Join, d demand) *hashJoin {
	left := side{node: n.Left, width: len(n.Left.Schema()), left: true}
	right := side{node: n.Right, offset: left.width, width: len(n.Right.Schema())}
	j := &hashJoin{Join: n, build: right, probe: left, wanted: make([]bool, left.width+right.width)}
	if n.BuildLeft {
		j.build, j.probe = left, right
	}
	copy(j.wanted, d.columns[:left.width+right.width*vector.Bit(n.Kind.GivesRight())])
	equalities, rest := n.Keys()
	j.residual = kernel.InRunOrder(rest)
	j.lookups = lookupsOf(n, equalities)
	for _, l := range j.lookups {
		rest = append(rest, l.test)
	}
	j.tested = demand{columns: make([]bool, len(j.wanted))}.and(rest...).columns
	return j
}

// lookupsOf hashes the test of x IN (subquery) too. It is true for the pairs that are equal, and can be
// NULL only for those with a NULL on one side, which are found by two more lookups.
func lookupsOf(n *ir.Join, equalities []ir.JoinKey) []*lookup {
	plain := []*lookup{{keys: equalities, test: n.Test, verdict: matched}}
	if n.Test == nil || n.On != nil && n.Test.Traits().Has(ir.Raises) {
		return plain
	}
	tested, rest := (&ir.Join{Left: n.Left, Right: n.Right, On: n.Test}).Keys()
	if len(rest) > 0 || slices.ContainsFunc(tested, func(k ir.JoinKey) bool { return k.NullsEqual }) {
		return plain
	}
	lookups := []*lookup{{keys: slices.Concat(equalities, tested), verdict: matched}}
	for _, s := range []side{{node: n.Left, left: true}, {node: n.Right}} {
		var nulls []ir.Expr
		for _, e := range s.keys(tested) {
			if !ir.NotNull(e, s.node.Schema()) {
				nulls = append(nulls, ir.Predicate(ir.IsNull, e))
			}
		}
		if len(nulls) == 0 {
			continue
		}
		key := ir.JoinKey{Left: ir.True, Right: ir.Predicate(ir.NullIf, ir.AnyOf(nulls...), ir.False)}
		if s.left {
			key.Left, key.Right = key.Right, key.Left
		}
		l := &lookup{keys: append(slices.Clip(equalities), key), verdict: uncertain}
		if len(tested) > 1 {
			l.test = n.Test
		}
		lookups = append(lookups, l)
	}
	return lookups
}

// keeps reports whether a row of that side is in the result even without a partner.
func (j *hashJoin) keeps(s side) bool {
	return j.Kind == ir.FullJoin || s.left && j.Kind != ir.InnerJoin && j.Kind != ir.SemiJoin
}

// needsVerdicts reports whether the rows of that side need a verdict.
func (j *hashJoin) needsVerdicts(s side) bool {
	return j.Kind == ir.FullJoin || s.left && j.Kind != ir.InnerJoin
}

func (j *hashJoin) demandOf(s side, above []runtimeFilter) demand {
	d := demand{columns: slices.Clone(s.of(j.wanted))}
	for c, tested := range s.of(j.tested) {
		d.columns[c] = d.columns[c] || tested
	}
	for _, l := range j.lookups {
		d = d.and(s.keys(l.keys)...)
	}
	// No runtime filter goes to a side whose missing rows would turn up as NULLs.
	d.runtimeFilters = moved(above, func(c int) int {
		c -= s.offset
		if c >= s.width || !s.left && !j.Kind.GivesRight() || j.keeps(j.other(s)) {
			return -1
		}
		return c
	})
	return d
}

func (j *hashJoin) other(s side) side {
	if s.left == j.build.left {
		return j.probe
	}
	return j.build
}

func (r *run) join(ctx context.Context, n *ir.Join, d demand, s sink) error {
	if n.Kind == ir.MatchJoin {
		return notOverRows("vector matching")
	}
	return r.joinOrSpill(ctx, n, true, d, s)
}

const joinPurpose = "a join"

// joinOrSpill joins in memory if the build side fits. divisible says that it may have several keys.
func (r *run) joinOrSpill(ctx context.Context, n *ir.Join, divisible bool, d demand, s sink) error {
	j := newHashJoin(n, d)
	divisible = divisible && len(j.partitionKeys()) > 0
	// Both sides of a full join need verdicts, so neither can be held in slices.
	return r.joinWithin(ctx, j, overflow(divisible || n.Kind != ir.FullJoin), divisible, d, s)
}

func (r *run) joinWithin(ctx context.Context, j *hashJoin, o overflow, divisible bool, d demand, s sink) error {
	j.held = r.account(joinPurpose, o)
	defer j.held.close()
	estimate := j.indexBytesPerRow(r.env.Workers)
	built, err := newBuffer(j.held, estimate, r.rowsOf(ctx, j.build.node, j.demandOf(j.build, d.runtimeFilters)))
	if err != nil {
		return err
	}
	defer built.close()
	switch {
	case built.spilled() && divisible:
		return r.joinPartitions(ctx, j, built.onDisk, d, s)
	case built.spilled():
		return r.joinSlices(ctx, j, built.onDisk, d, s)
	}
	j.rows = vector.Concat(j.build.width, built.batches)
	for _, l := range j.lookups {
		if err := j.index(ctx, l); err != nil {
			return err
		}
		j.held.force(l.table.Bytes() + 4*int64(len(l.starts)+len(l.rows)))
	}
	j.held.force(int64(j.rows.Rows * r.env.Workers)) // the verdicts
	j.held.release(estimate * int64(j.rows.Rows))
	return r.probeJoin(ctx, j, d, s)
}

// indexBytesPerRow estimates what the lookups and verdicts take for each build row, if its key is unique.
func (j *hashJoin) indexBytesPerRow(workers int) int64 {
	const bytesPerWord, bucketBytes = 20, 12 // a hash table is less than half full
	bytes := workers
	for _, l := range j.lookups {
		bytes += bucketBytes
		if len(l.keys) > 0 {
			bytes += bytesPerWord * (len(l.keys) + 1)
		}
	}
	return int64(bytes)
}

func (r *run) probeJoin(ctx context.Context, j *hashJoin, d demand, s sink) error {
	if j.rows.Rows == 0 && !j.keeps(j.probe) && !j.probe.node.Traits().Has(ir.Raises) {
		return nil
	}
	probed := j.demandOf(j.probe, d.runtimeFilters)
	probed.runtimeFilters = append(probed.runtimeFilters, j.runtimeFilters()...)
	verdicts := make([][]verdict, r.env.Workers)
	err := r.stream(ctx, j.probe.node, probed, func(l *lane) push {
		if verdicts[l.worker] == nil && j.needsVerdicts(j.build) {
			verdicts[l.worker] = make([]verdict, j.rows.Rows)
		}
		return newProber(j, l, s(l), verdicts[l.worker]).push
	})
	if err != nil || !j.needsVerdicts(j.build) {
		return err
	}
	return r.finishBuild(ctx, j, verdicts, s)
}

// index fills a lookup with the build rows, but for those that a NULL key keeps from matching.
func (j *hashJoin) index(ctx context.Context, l *lookup) error {
	exprs := j.build.keys(l.keys)
	program := kernel.Compile(exprs...)
	ids := make([]int32, 0, j.rows.Rows)
	l.table = newKeyTable(exprs)
	var own vector.Batch
	var rows []int32
	for from := 0; from < j.rows.Rows; from += vector.BatchRows {
		part := j.rows.Slice(from, min(from+vector.BatchRows, j.rows.Rows))
		columns, err := program.Run(part)
		if err != nil {
			return err
		}
		rows = append(rows[:0], vector.All(part.Rows)...)
		for k, v := range columns {
			if v.HasNulls() && !l.keys[k].NullsEqual {
				rows = slices.DeleteFunc(rows, func(row int32) bool { return v.Nulls[row] })
			}
		}
		found, _ := l.table.Insert(pickRows(&own, &vector.Batch{Rows: part.Rows, Columns: columns}, rows).Columns, len(rows))
		// A key that starts out unique, or nearly, tends to stay so.
		if from == 8*vector.BatchRows && l.table.Len() > from/2 {
			l.table.Reserve(int(int64(j.rows.Rows) * int64(l.table.Len()) / int64(from+part.Rows)))
		}
		for range part.Rows {
			ids = append(ids, keys.Absent)
		}
		for i, row := range rows {
			ids[from+int(row)] = found[i]
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	l.starts, l.rows = keys.Buckets(ids, l.table.Len())
	if len(l.rows) == l.table.Len() {
		l.starts = nil
	}
	return nil
}

// runtimeFilters returns those that the probe side's rows must pass to have a partner, if others are of no use.
func (j *hashJoin) runtimeFilters() (filters []runtimeFilter) {
	if j.keeps(j.probe) || len(j.lookups) > 1 || j.rows.Rows == 0 || j.OwnTraits().Has(ir.Raises) && j.Kind != ir.SingleJoin {
		return nil
	}
	equalities := j.lookups[0].keys
	built := j.build.keys(equalities)
	for k, e := range j.probe.keys(equalities) {
		from, to := columnOf(built[k]), columnOf(e)
		if from >= 0 && to >= 0 && !equalities[k].NullsEqual && !e.Traits().Has(ir.Raises) && vector.KindOfType(e.Type()) == vector.Ints {
			f := newRuntimeFilter(j.rows.Columns[from])
			f.column = to
			j.held.force(8 * int64(len(f.bits)))
			filters = append(filters, f)
		}
	}
	return filters
}

// finishBuild emits what the build rows' verdicts call for, now that every probe row has been seen.
func (r *run) finishBuild(ctx context.Context, j *hashJoin, found [][]verdict, s sink) error {
	all := make([]int64, j.rows.Rows)
	for _, verdicts := range found {
		for row, v := range verdicts {
			if j.Kind == ir.SingleJoin && v == matched && verdict(all[row]) == matched {
				return errSecondPartner
			}
			all[row] = max(all[row], int64(v))
		}
	}
	withVerdicts := &vector.Batch{Rows: j.rows.Rows, Columns: append(slices.Clip(j.rows.Columns), vector.Of(all...))}
	d := demand{columns: append(slices.Clone(j.build.of(j.wanted)), true)}
	return r.scan(ctx, wholeTable(table.FromBatches(withVerdicts), len(d.columns)), d, func(l *lane) push {
		e := newSingles(j, j.build, s(l))
		var verdicts []verdict
		return func(b *vector.Batch) error {
			verdicts = verdicts[:0]
			for _, v := range vector.Values[int64](b.Columns[j.build.width]) {
				verdicts = append(verdicts, verdict(v))
			}
			return e.emit(b, verdicts)
		}
	})
}
