package timeseries

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
)

// saveEvery bounds what a crash costs: that much is read from the upstream again.
const saveEvery = 30 * time.Second

// The names in the data directory.
const (
	planFile     = "plan"
	digestsFile  = "digests"
	statesFolder = "states"
	observedFile = "observed"
)

var (
	stateFolder = regexp.MustCompile(`^s[0-9a-f]+$`)
	stateFile   = regexp.MustCompile(`^(-?\d+|observed)$`)
)

// disk is what the maintainer knows of its data directory.
type disk struct {
	planSaved bool
	blocks    map[string]map[int64]store.Block // by state: as they are on disk
	failing   bool
	// distrusted says that the blocks on disk are not for this upstream, and are still to be removed.
	distrusted bool
	// foreign says that the manifest is of another upstream or identity.
	foreign bool
	// guarded is from the file of digests. It is nil except before the first plan, when states are loaded.
	guarded map[string][]history.Span
	// unchecked says that the ledger is from that file, and the upstream has not been reached since.
	unchecked bool
}

// manifest is the content of the plan file.
type manifest struct {
	Upstream    string          `json:"upstream"`
	Tenant      string          `json:"tenant"`
	Credentials string          `json:"credentials"`
	Profile     prom.Profile    `json:"profile"`
	Inputs      string          `json:"inputs"`
	Plan        json.RawMessage `json:"plan"`
}

// digests is the content of the file of that name.
type digests struct {
	Ledger json.RawMessage `json:"ledger"`
	// Guarded has, for each state, the instants that were read after their digests were taken.
	Guarded map[string][]history.Span `json:"guarded"`
}

// readManifest returns what an earlier run left, if that stood in front of the same upstream and
// this one has no view of its own yet.
func (s *Maintainer) readManifest(v *view) *manifest {
	var m manifest
	if s.Dir == nil || v.dialect > 0 || !s.Dir.Read(planFile, func(content []byte) error { return json.Unmarshal(content, &m) }) {
		return nil
	}
	if m.Upstream != s.Upstream.Address() || m.Tenant != s.Tenant || m.Credentials != s.Credentials {
		s.disk.foreign = true
		return nil
	}
	return &m
}

// restore takes up what an earlier run left under a manifest, or drops it if that is nil. The
// profile is nil while the upstream cannot be asked for it.
func (s *Maintainer) restore(ctx context.Context, m *manifest, profile *prom.Profile) {
	if s.Dir == nil {
		return
	}
	s.disk.blocks = map[string]map[int64]store.Block{}
	if m == nil {
		if s.disk.foreign {
			s.Log.Warn("the stored states were built for another upstream or identity, and are dropped")
		}
		s.disk.foreign = false
		s.disk.distrusted = true
		s.save()
		return
	}
	s.readDigests(m.Profile)
	if profile != nil {
		s.resume(ctx)
	}
	if m.Inputs != s.Inputs { // a new plan is needed, which finds the states that it shares with the old
		return
	}
	v := s.view.Load().clone()
	if profile == nil {
		v = newView(1, m.Profile, v.memo)
		v.trouble = "the upstream has not been reached yet"
	}
	loader := &planner.Planner{Upstream: v.profile.ForPlanner(s.Upstream.Address(), s.Tenant), Feed: s.Feed}
	plan, err := loader.Load(m.Plan)
	if err != nil {
		s.Dir.SetAside(planFile, err)
		return
	}
	const settle = time.Minute // first catch up; then count the series again
	v.settledAt = s.Now().Add(settle)
	s.commit(v)
	s.adopt(Assignment{Plan: plan, Workload: s.Workload, Inputs: m.Inputs, Dialect: v.dialect})
}

// readDigests loads the ledger. Without one, all stored instants are unguarded, and so are read again.
func (s *Maintainer) readDigests(profile prom.Profile) {
	s.disk.guarded = map[string][]history.Span{}
	s.disk.unchecked = s.Dir.Read(digestsFile, func(content []byte) error {
		var d digests
		if err := json.Unmarshal(content, &d); err != nil {
			return err
		}
		ledger, err := history.Load(d.Ledger, profile.Syntax)
		if err != nil {
			return err
		}
		s.ledger = ledger
		maps.Copy(s.disk.guarded, d.Guarded)
		return nil
	})
}

// resume withholds the stored states until they have been compared, once the upstream can be asked.
func (s *Maintainer) resume(ctx context.Context) {
	if s.disk.unchecked {
		s.disk.unchecked = false
		s.ledger.Resume(ctx, s.digestSource())
	}
}

// load returns what the data directory has of a state.
func (s *Maintainer) load(state *planfile.State) *store.Cells {
	cells, folder := emptyCells(state), statesFolder+"/"+state.ID
	if s.disk.guarded == nil {
		return cells
	}
	add := func(name string, with func(*store.Cells, []byte) (*store.Cells, error)) bool {
		return s.Dir.Read(folder+"/"+name, func(content []byte) error {
			more, err := with(cells, content)
			if err == nil {
				cells = more
			}
			return err
		})
	}
	if len(state.Observed) > 0 && !add(observedFile, (*store.Cells).WithObserved) {
		return cells // without them, nothing can be assumed of its blocks
	}
	for _, name := range s.Dir.List(folder) {
		if name != observedFile {
			add(name, (*store.Cells).WithBlock)
		}
	}
	from := history.Always.From
	for _, span := range append(s.disk.guarded[state.ID], history.Span{From: history.Always.To}) {
		cells = cells.Demote(from, span.From-1, store.Sealed, store.Unguarded)
		from = span.To + 1
	}
	s.disk.blocks[state.ID] = cells.Blocks()
	return cells
}

// save brings the data directory up to date. If it cannot, the maintainer goes on in memory.
func (s *Maintainer) save() {
	s.next.save = s.Now().Add(saveEvery)
	v := s.view.Load()
	if s.Dir == nil || v.plan == nil && !s.disk.distrusted {
		return
	}
	v = v.clone()
	for _, state := range v.added { // they are not in the plan that a restart takes up
		delete(v.cells, state.ID)
	}
	err := s.prune(v)
	if err == nil && v.plan != nil {
		err = s.write(v)
	}
	switch {
	case err != nil && !s.disk.failing:
		s.Log.Error("cannot write to the data directory; going on in memory", "error", err)
	case err == nil && s.disk.failing:
		s.Log.Info("the data directory can be written again")
	}
	s.disk.failing = err != nil
	if err != nil {
		s.counters.saveFailures.Inc()
	}
}

// prune removes the blocks that the view no longer has. That comes before any writing, so that
// the manifest never vouches for blocks from another dialect.
func (s *Maintainer) prune(v *view) (err error) {
	for _, id := range s.Dir.List(statesFolder) {
		folder, held, saved := statesFolder+"/"+id, map[int64]store.Block{}, s.disk.blocks[id]
		if !stateFolder.MatchString(id) {
			s.Dir.SetAside(folder, errors.New("it is not a folder of asapd's"))
			continue
		}
		if c := v.cells[id]; c != nil {
			held = c.Blocks()
		}
		maps.DeleteFunc(saved, func(index int64, _ store.Block) bool { _, ok := held[index]; return !ok })
		for _, name := range s.Dir.List(folder) {
			index, _ := strconv.ParseInt(name, 10, 64)
			if _, ok := saved[index]; !stateFile.MatchString(name) {
				s.Dir.SetAside(folder+"/"+name, errors.New("it is not a file of asapd's"))
			} else if !ok && (name != observedFile || len(saved) == 0) {
				err = errors.Join(err, s.Dir.Remove(folder+"/"+name))
			}
		}
		if len(saved) == 0 {
			delete(s.disk.blocks, id)
			err = errors.Join(err, s.Dir.Remove(folder))
		}
	}
	if s.disk.distrusted {
		err = errors.Join(err, s.Dir.Remove(digestsFile))
	}
	s.disk.distrusted = s.disk.distrusted && err != nil
	return err
}

func (s *Maintainer) write(v *view) error {
	write := func(name string, content []byte, err error) error {
		if err != nil {
			return err
		}
		return s.Dir.Write(name, content)
	}
	if !s.disk.planSaved {
		m := manifest{Upstream: s.Upstream.Address(), Tenant: s.Tenant, Credentials: s.Credentials, Profile: v.profile, Inputs: s.Inputs}
		plan, planErr := json.Marshal(v.plan.PromQL())
		m.Plan = plan
		content, err := json.Marshal(m)
		if err := write(planFile, content, errors.Join(planErr, err)); err != nil {
			return err
		}
		s.disk.planSaved = true
	}
	for _, id := range slices.Sorted(maps.Keys(v.cells)) {
		folder, changed := statesFolder+"/"+id+"/", v.cells[id].Blocks()
		if maps.DeleteFunc(changed, func(index int64, b store.Block) bool { return s.disk.blocks[id][index] == b }); len(changed) == 0 {
			continue
		}
		if len(v.plan.Router().State(id).Observed) > 0 { // first, since it must know of all that the blocks hold
			content, err := v.cells[id].EncodeObserved()
			if err := write(folder+observedFile, content, err); err != nil {
				return err
			}
		}
		if s.disk.blocks[id] == nil {
			s.disk.blocks[id] = map[int64]store.Block{}
		}
		for index, b := range changed {
			content, err := b.Encode()
			if err := write(folder+strconv.FormatInt(index, 10), content, err); err != nil {
				return err
			}
			s.disk.blocks[id][index] = b
		}
	}
	// Last, so that it never vouches for a block that was read before a change.
	content, err := s.encodeDigests(v)
	return write(digestsFile, content, err)
}

func (s *Maintainer) encodeDigests(v *view) (_ []byte, err error) {
	d := digests{Guarded: map[string][]history.Span{}}
	for id, cells := range v.cells {
		for _, span := range cells.Timeline(cells.Extent()) {
			if span.Status == store.Sealed {
				d.Guarded[id] = append(d.Guarded[id], history.Span{From: span.From, To: span.To})
			}
		}
	}
	d.Ledger, err = json.Marshal(s.ledger)
	if err != nil {
		return nil, err
	}
	return json.Marshal(d)
}
