package timeseries

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
)

// probeEvery bounds how long a reloaded configuration goes unnoticed where no sign tells of it.
const probeEvery = 40 * time.Second

var errUnsteady = errors.New("the upstream's answers to the same probes differ from one moment to the next")

// probe learns the upstream's dialect. If that has changed, so has the meaning of every state.
func (s *Maintainer) probe(ctx context.Context) error {
	asked := s.Now()
	before := s.view.Load()
	stored := s.readManifest(before)
	var known *prom.Profile
	if before.dialect > 0 {
		known = &before.profile
	} else if stored != nil {
		known = &stored.Profile
	}
	profile, err := s.probeAgainst(ctx, known)
	if err != nil {
		if before.dialect == 0 && stored != nil {
			s.restore(ctx, stored, nil) // what was sealed can be answered without the upstream
		}
		return err
	}
	if before.plan == nil {
		s.failures = 0
	}
	s.next.probe = s.Now().Add(probeEvery)
	s.next.signs = time.Time{}
	if known != nil && !sameDialect(*known, profile) {
		s.Log.Warn("the upstream's semantics or settings have changed; all states are rebuilt")
		stored = nil
	}
	if before.dialect == 0 || !sameDialect(*known, profile) {
		s.ledger = &history.Ledger{}
		fresh := newView(before.dialect+1, profile, before.memo)
		fresh.trouble = "the stored states are being read" // so that nothing is planned meanwhile
		s.commit(fresh)
		s.restore(ctx, stored, &profile)
	}
	s.resume(ctx)
	s.publish(func(v *view) {
		v.profile = profile
		v.timing = s.timingOf(v)
		v.lag = 0
		if !profile.Clock.IsZero() {
			v.lag = max(0, asked.Sub(profile.Clock))
		}
		if v.plan == nil || s.failures == 0 {
			v.trouble = ""
		}
	})
	if s.Probed != nil {
		s.Probed()
	}
	return nil
}

// probeAgainst probes the upstream, and believes a change from a known profile only if nothing
// failed on the way and a second probe shows it too. A change costs every state.
func (s *Maintainer) probeAgainst(ctx context.Context, known *prom.Profile) (prom.Profile, error) {
	profile, err := s.Upstream.Probe(ctx)
	if err != nil || known == nil {
		return profile, err
	}
	stumbled := func() bool { return profile.Failing != "" && profile.Failing != known.Failing }
	if !stumbled() && !sameDialect(*known, profile) {
		first := profile
		profile, err = s.Upstream.Probe(ctx)
		if err != nil {
			return profile, err
		}
		if !stumbled() && !sameDialect(*known, profile) {
			if !sameDialect(first, profile) {
				return profile, errUnsteady
			}
			return profile, nil
		}
	}
	if stumbled() {
		s.Log.Warn("a probe of the upstream failed; what was known of it stands", "request", profile.Failing)
		kept := *known
		kept.Clock = profile.Clock
		return kept, nil
	}
	if profile.LatenessGuessed {
		profile.Lateness = max(profile.Lateness, known.Lateness)
		profile.Recorded = known.Recorded
	}
	profile.Stores = known.Stores
	profile.Witness = known.Witness
	profile.PicksReplicas = profile.PicksReplicas || known.PicksReplicas && !known.Cluster
	return profile, nil
}

func sameDialect(a, b prom.Profile) bool {
	return reflect.DeepEqual(a.Dialect, b.Dialect) && a.RemoteRead == b.RemoteRead
}

// Profile returns what is known of the upstream, and whether it has been probed yet.
func (s *Maintainer) Profile() (prom.Profile, bool) {
	v := s.view.Load()
	return v.profile, v.dialect > 0
}
