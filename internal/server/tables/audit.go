package tables

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/audit"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

const (
	// auditShare bounds the time that audits take to a share of all, since each scans what a state saves
	// scanning. In shadow mode they are all that states are for.
	auditShare, shadowShare = 200, 10
	// auditEvery is the least time between audits.
	auditEvery = 5 * time.Second
	// waitsFor is how long a request waits for its audit, so that a server that nobody asks does none.
	waitsFor = 2 * time.Minute
	// mostWaiting bounds the requests that wait, and mostAudited the rows of one that is compared.
	mostWaiting, mostAudited = 64, 100_000
	// distrustFor is how long states do not answer a query that differed again after they were rebuilt.
	distrustFor = time.Hour
)

// request is a statement that states answered.
type request struct {
	*Statement
	values []ir.Value
	at     time.Time
}

// audits is the requests that wait to be compared, and the queries that differed. It is safe for concurrent use.
type audits struct {
	mu       sync.Mutex
	waiting  []request
	differed map[string][]time.Time // by the query without its times
}

func (a *audits) offer(st *Statement, values []ir.Value) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := request{st.For(st.Caller), values, time.Now()}
	if i := slices.IndexFunc(a.waiting, func(other request) bool { return other.timeless == st.timeless }); i >= 0 {
		a.waiting[i] = r
	} else if len(a.waiting) < mostWaiting {
		a.waiting = append(a.waiting, r)
	}
}

func (a *audits) take() (request, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = slices.DeleteFunc(a.waiting, func(r request) bool { return time.Since(r.at) > waitsFor })
	if len(a.waiting) == 0 {
		return request{}, false
	}
	first := a.waiting[0]
	a.waiting = slices.Delete(a.waiting, 0, 1)
	return first, true
}

func (a *audits) noteDifference(st *Statement) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.differed == nil {
		a.differed = map[string][]time.Time{}
	}
	maps.DeleteFunc(a.differed, func(_ string, times []time.Time) bool { return time.Since(times[len(times)-1]) > distrustFor })
	a.differed[st.timeless] = append(a.differed[st.timeless], time.Now())
}

func (a *audits) distrusts(st *Statement) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	times := a.differed[st.timeless]
	return len(times) > 1 && time.Since(times[len(times)-1]) < distrustFor
}

// RunAudits compares served answers with their reference until the context ends.
func (s *Service) RunAudits(ctx context.Context) {
	share := auditShare
	if s.config.Shadow {
		share = shadowShare
	}
	for rest := auditEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		began := time.Now()
		s.Audit(ctx)
		rest = max(auditEvery, time.Duration(share)*time.Since(began))
	}
}

// Audit answers one waiting request again, from states and from the tables, and records how the two compare.
// It reports whether one was waiting.
func (s *Service) Audit(ctx context.Context) bool {
	r, waiting := s.audits.take()
	if !waiting {
		return false
	}
	found := status.Audit{Query: r.timeless, Language: "sql", At: time.Now(), Result: audit.Undecided}
	before := s.versions()
	promised, seen, difference, err := s.compare(ctx, r)
	switch {
	case ctx.Err() != nil || errors.Is(err, errNotFromStates):
		return true
	case err != nil:
		found.Detail = err.Error()
	case difference == nil && seen <= equal.Rounding+promised.Epsilon*float64(vector.Bit(promised.Kind == ir.RelativeError)):
		found.Result = audit.Equal
		found.ErrorSeen = &seen
	case s.haveChanged(ctx, r.Root, before):
		found.Detail = "its rows changed meanwhile"
	default:
		found.Result = judge(r.Root, promised, seen, difference)
		found.ErrorSeen = &seen
		if difference != nil {
			found.ErrorSeen = nil
			found.Detail = difference.Error()
		}
	}
	s.config.Audits.Record(found, promised)
	if found.Result == audit.Different {
		s.withdraw(ctx, r.Statement, found)
	}
	return true
}

var errNotFromStates = errors.New("states no longer answer it")

// compare returns what the states' answer promises, and how it differs from the reference.
func (s *Service) compare(ctx context.Context, r request) (promised ir.Guarantee, seen float64, difference, err error) {
	caller := r.Caller
	caller.Now = time.Now()
	var reference, ours rowList
	began := time.Now()
	theirs, own := postgres.Reads(r.Root, s.versions().postgresTable)
	if theirs && !own {
		begin := func(columns ir.Schema, now time.Time) {
			reference.columns = columns
			caller.Now = now
		}
		err = s.postgres.Ask(ctx, postgres.Question{Text: r.text, Parameters: r.values, Zone: caller.Zone, Begin: begin}, reference.add)
	} else {
		reference.columns = r.Root.Schema()
		_, err = s.answer(ctx, r.For(caller), r.values, fromTables, func(_ timeseries.Answer, b *vector.Batch) error { return reference.add(b) })
	}
	if err != nil {
		return promised, 0, nil, err
	}
	without := time.Since(began)
	ours.columns = r.Root.Schema()
	a, err := s.answer(ctx, r.For(caller), r.values, fromStates, func(_ timeseries.Answer, b *vector.Batch) error { return ours.add(b) })
	would := measure.Answer{Source: cmp.Or(a.Source, planfile.FromUpstream), Reason: a.Reason, Took: time.Since(began) - without}
	if s.config.Shadow {
		s.config.Requests.RecordRehearsal(r.request(), would, without)
	} else {
		s.config.Requests.RecordReference(r.request(), without)
	}
	if declined := (*Declined)(nil); errors.As(err, &declined) || err == nil && a.Source == planfile.FromScan {
		return promised, 0, nil, errNotFromStates
	}
	if err != nil {
		return promised, 0, nil, err
	}
	seen, difference = audit.CompareRows(ours.rows, reference.rows)
	return a.Guarantee, seen, difference, nil
}

// judge says what an answer shows that is not within its bound.
func judge(query ir.Node, promised ir.Guarantee, seen float64, difference error) string {
	fragile := query.Traits().Has(ir.Volatile)
	ir.Walk(query, func(n ir.Node) {
		switch n := n.(type) {
		case *ir.Limit, *ir.Window: // a tie may decide it
			fragile = true
		case *ir.Filter: // or rounding, at a threshold
			_, having := n.Input.(*ir.Aggregate)
			fragile = fragile || having && difference != nil
		case *ir.Aggregate:
			fragile = fragile || slices.ContainsFunc(n.Measures, func(m ir.Measure) bool { return m.Fn.Positional || m.Type.Kind == ir.Float32 })
		}
	})
	// Sums in another order can differ by more than rounding once they are subtracted. A bound that holds with
	// some confidence is passed now and then, but not by far.
	const cancellation, farBeyond = 1e-6, 2
	switch {
	case fragile || promised.Kind == ir.RankError || promised.Kind == ir.NoGuarantee:
		return audit.Undecided
	case difference == nil && seen <= max(cancellation, farBeyond*promised.Epsilon):
		return audit.Undecided
	}
	return audit.Different
}

// haveChanged searches a query's tables for every change, and reports whether they are no longer at some versions.
func (s *Service) haveChanged(ctx context.Context, query ir.Node, before versions) (changed bool) {
	for _, r := range s.setup.Load().remotesOf(query) {
		changed = s.follow(ctx, r, time.Now(), remote.Thorough) != nil || changed
	}
	now := s.versions()
	ir.Walk(query, func(n ir.Node) {
		if scan, isScan := n.(*ir.Scan); isScan {
			was, is := before[scan.Table.Name], now[scan.Table.Name]
			changed = changed || was == nil || is == nil || was.Mark != is.Mark
		}
	})
	return changed
}

// withdraw drops the states over a query's tables, to be built again.
func (s *Service) withdraw(ctx context.Context, st *Statement, found status.Audit) {
	s.audits.noteDifference(st)
	ir.Walk(st.Root, func(n ir.Node) {
		if scan, isScan := n.(*ir.Scan); isScan {
			_ = s.Invalidate(ctx, scan.Table.Name) // what is no table has no state
		}
	})
	s.log.Error("an answer differs from its tables; its states are withdrawn and rebuilt",
		"query", found.Query, "difference", found.Detail, "now_without_states", s.audits.distrusts(st))
}

// rowList gathers an answer.
type rowList struct {
	columns ir.Schema
	rows    [][]ir.Value
}

func (l *rowList) add(b *vector.Batch) error {
	if len(l.rows)+b.Rows > mostAudited {
		return errors.New("it has too many rows to compare")
	}
	for i := range b.Rows {
		row := make([]ir.Value, len(l.columns))
		for c, column := range l.columns {
			row[c] = b.Columns[c].Value(i, column.Type)
		}
		l.rows = append(l.rows, row)
	}
	return nil
}
