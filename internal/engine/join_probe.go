package engine

import (
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var errSecondPartner = sqlstate.CardinalityViolation.Errorf("more than one row returned by a subquery used as an expression")

// search is one worker's state for a lookup.
type search struct {
	*lookup
	finder *keys.Finder
	keysOf *kernel.Program
	tester *kernel.Program
	marked []bool // the keys whose build rows have their verdict
}

// prober is one worker's part of a join. It collects pairs of a probe row and a build row, and settles
// them a batch at a time.
type prober struct {
	*hashJoin
	lane     *lane
	down     push
	searches []search
	filter   *kernel.Filter
	singles  *singles

	batch                        *vector.Batch
	probeRows, buildRows         []int32
	probeVerdicts, buildVerdicts []verdict
	forTest, forOutput           pairing
}

// pairing is a batch of pairs: both sides' columns.
type pairing struct{ own, view *vector.Batch }

func newProber(j *hashJoin, l *lane, down push, buildVerdicts []verdict) *prober {
	p := &prober{hashJoin: j, lane: l, down: down, buildVerdicts: buildVerdicts, filter: kernel.NewFilter(j.residual...)}
	for _, l := range j.lookups {
		s := search{lookup: l, finder: l.table.Finder(), keysOf: kernel.Compile(j.probe.keys(l.keys)...)}
		if l.test != nil {
			s.tester = kernel.Compile(l.test)
		}
		p.searches = append(p.searches, s)
	}
	width := len(j.wanted)
	p.singles = newSingles(j, j.probe, down)
	p.probeRows, p.buildRows = make([]int32, 0, vector.BatchRows), make([]int32, 0, vector.BatchRows)
	p.forTest, p.forOutput = pairing{vector.NewBatch(width), vector.NewBatch(width)}, pairing{vector.NewBatch(width), vector.NewBatch(width)}
	return p
}

func (p *prober) push(b *vector.Batch) error {
	p.batch = b
	p.probeVerdicts = vector.Extended(p.probeVerdicts[:0], b.Rows)
	for i := range p.searches {
		s := &p.searches[i]
		if s.table.Len() == 0 {
			continue
		}
		columns, err := s.keysOf.Run(b)
		if err != nil {
			return err
		}
		if err := p.pair(s, s.finder.Find(columns, b.Rows)); err != nil {
			return err
		}
	}
	if p.needsVerdicts(p.probe) {
		return p.singles.emit(b, p.probeVerdicts)
	}
	return nil
}

func (p *prober) pair(s *search, ids []int32) error {
	if s.starts == nil {
		probeRows, buildRows, n := vector.Sized(p.probeRows, len(ids)), vector.Sized(p.buildRows, len(ids)), 0
		for row, id := range ids {
			probeRows[n], buildRows[n] = int32(row), id
			n += vector.Bit(id != keys.Absent)
		}
		p.probeRows, p.buildRows = probeRows[:n], buildRows[:n]
		vector.Take(p.buildRows, s.rows, p.buildRows)
		return p.settle(s)
	}
	// Where only existence matters, a row needs no more partners after its first.
	existence := !p.Kind.GivesRight()
	byKeyAlone := len(p.residual) == 0 && s.test == nil
	for row, id := range ids {
		if id == keys.Absent {
			continue
		}
		partners := s.rows[s.starts[id]:s.starts[id+1]]
		if existence && byKeyAlone {
			p.markKey(s, row, id, partners)
			continue
		}
		for len(partners) > 0 && (!existence || p.BuildLeft || p.probeVerdicts[row] != matched) {
			room := min(len(partners), vector.BatchRows-len(p.buildRows))
			for _, partner := range partners[:room] {
				p.probeRows, p.buildRows = append(p.probeRows, int32(row)), append(p.buildRows, partner)
			}
			partners = partners[room:]
			if len(p.buildRows) == vector.BatchRows {
				if err := p.settle(s); err != nil {
					return err
				}
			}
		}
	}
	return p.settle(s)
}

// markKey records that a probe row has met all the build rows with one key.
func (p *prober) markKey(s *search, row int, id int32, partners []int32) {
	if !p.BuildLeft {
		p.probeVerdicts[row] = max(p.probeVerdicts[row], s.verdict)
		return
	}
	s.marked = vector.Extended(s.marked, s.table.Len())
	if !s.marked[id] {
		s.marked[id] = true
		for _, partner := range partners {
			p.buildVerdicts[partner] = max(p.buildVerdicts[partner], s.verdict)
		}
	}
}

// paired gathers the given columns of the pairs in hand. Where each probe row stands once, its
// columns are passed on as they are.
func (p *prober) paired(s *search, into pairing, columns []bool) *vector.Batch {
	into.view.Rows = len(p.probeRows)
	for c, wanted := range columns {
		if !wanted {
			continue
		}
		from, rows, at := p.rows, p.buildRows, c-p.build.offset
		if at < 0 || at >= p.build.width {
			from, rows, at = p.batch, p.probeRows, c-p.probe.offset
			if s.starts == nil && len(rows) == from.Rows {
				into.view.Columns[c] = from.Columns[at]
				continue
			}
		}
		into.view.Columns[c] = into.own.Column(c)
		into.view.Columns[c].Gather(from.Columns[at], rows)
	}
	return into.view
}

// settle tests the pairs in hand, records the verdicts, and emits the pairs if the join gives them.
func (p *prober) settle(s *search) error {
	defer func() { p.probeRows, p.buildRows = p.probeRows[:0], p.buildRows[:0] }()
	if err := p.lane.interrupted(); err != nil || len(p.probeRows) == 0 {
		return err
	}
	if len(p.residual) > 0 {
		passed, err := p.filter.Select(p.paired(s, p.forTest, p.tested))
		if len(passed) == 0 || err != nil {
			return err
		}
		vector.Take(p.probeRows, p.probeRows, passed)
		vector.Take(p.buildRows, p.buildRows, passed)
		p.probeRows, p.buildRows = p.probeRows[:len(passed)], p.buildRows[:len(passed)]
	}
	if p.Kind != ir.InnerJoin {
		if err := p.record(s); err != nil {
			return err
		}
	}
	if p.Kind.GivesRight() {
		return p.down(p.paired(s, p.forOutput, p.wanted))
	}
	return nil
}

func (p *prober) record(s *search) error {
	var tests *vector.Vector
	if s.tester != nil {
		results, err := s.tester.Run(p.paired(s, p.forTest, p.tested))
		if err != nil {
			return err
		}
		tests = results[0]
	}
	if p.needsVerdicts(p.build) {
		if err := p.setVerdicts(p.buildVerdicts, p.buildRows, s.verdict, tests); err != nil {
			return err
		}
	}
	if p.needsVerdicts(p.probe) {
		return p.setVerdicts(p.probeVerdicts, p.probeRows, s.verdict, tests)
	}
	return nil
}

func (p *prober) setVerdicts(verdicts []verdict, rows []int32, v verdict, tests *vector.Vector) error {
	for i, row := range rows {
		switch {
		case p.Kind == ir.SingleJoin && verdicts[row] == matched:
			return errSecondPartner
		case tests == nil:
			verdicts[row] = max(verdicts[row], v)
		case tests.IsNull(i):
			verdicts[row] = max(verdicts[row], uncertain)
		case vector.Values[bool](tests)[i]:
			verdicts[row] = matched
		}
	}
	return nil
}

// singles emits the rows of one side that stand in the result without a partner beside them.
type singles struct {
	*hashJoin
	side      side
	down      push
	rows      []int32
	view, own vector.Batch
	out       *vector.Batch
}

func newSingles(j *hashJoin, s side, down push) *singles {
	return &singles{hashJoin: j, side: s, down: down, out: vector.NewBatch(len(j.Schema()))}
}

func (e *singles) emit(b *vector.Batch, verdicts []verdict) error {
	b = demand{columns: e.side.of(e.wanted)}.narrow(&e.view, b)
	if e.Kind == ir.MarkJoin {
		mark := e.out.Column(e.side.width)
		flags := vector.Reset[bool](mark, b.Rows)
		for i, v := range verdicts {
			flags[i] = v == matched
			if v == uncertain {
				mark.SetNull(i)
			}
		}
	} else {
		e.rows = vector.Sized(e.rows, b.Rows)
		n := 0
		semi := e.Kind == ir.SemiJoin
		for i, v := range verdicts {
			e.rows[n] = int32(i)
			n += vector.Bit(v == matched == semi)
		}
		if n == 0 {
			return nil
		}
		b = pickRows(&e.own, b, e.rows[:n])
	}
	e.out.Rows = b.Rows
	copy(e.out.Columns[e.side.offset:], b.Columns)
	other := e.other(e.side)
	for c, wanted := range other.of(e.wanted) {
		if wanted {
			e.out.Column(other.offset+c).SetAllNull(vector.KindOfType(other.node.Schema()[c].Type), b.Rows)
		}
	}
	return e.down(e.out)
}
