package timeseries

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
)

// Replicas scrape at different moments, so samples of two never make one series, and cells of two
// never make one point. All states are therefore fed from one server, which a witness names.

// witnessEvery keeps the witness's samples well within any retention.
const witnessEvery = 30 * time.Minute

func (s *Maintainer) setWitness(w prom.Witness) {
	s.publish(func(v *view) {
		v.profile.Witness = w
		v.forgetUnguarded()
	})
	s.disk.planSaved = false
}

// renewWitness picks a witness, on the server that has the last one.
func (s *Maintainer) renewWitness(ctx context.Context, sealed int64) error {
	v := s.view.Load()
	if v.profile.Cluster || v.profile.PicksReplicas || len(v.inputs) == 0 || s.Now().Before(s.next.witness) {
		return nil
	}
	var metrics []string
	for _, inputs := range v.inputs {
		for _, in := range inputs {
			metrics = append(metrics, in.scan.Table.Name)
		}
	}
	slices.Sort(metrics)
	metrics = slices.DeleteFunc(slices.Compact(metrics), func(name string) bool { return name == "" })
	for _, at := range []int64{sealed, s.Now().UnixMilli()} {
		w, err := s.Upstream.NewWitness(ctx, v.profile.Witness, metrics, at, v.profile.Syntax.FollowsHistograms())
		if err != nil {
			return err
		}
		if len(w) == 0 {
			continue
		}
		if len(v.profile.Witness) == 0 { // what was read so far may be from any server
			s.ledger.Suspect(anyScan, history.Always, s.Now())
		}
		s.setWitness(w)
		s.next.witness = s.Now().Add(witnessEvery)
		break
	}
	return nil
}

// followServer handles an error that says that the witness's server did not answer.
func (s *Maintainer) followServer(ctx context.Context, cause error) error {
	s.next.witness = time.Time{}
	var remaining prom.Witness
	if errors.Is(cause, prom.ErrServerByQuery) {
		s.notePickedByQuery()
	} else {
		for _, sample := range s.view.Load().profile.Witness {
			found, err := s.Upstream.Finds(ctx, prom.Witness{sample})
			if err != nil {
				return err
			}
			if found {
				remaining = append(remaining, sample)
			}
		}
	}
	s.setWitness(remaining)
	if len(remaining) > 0 { // the others were deleted
		s.Recheck()
		return nil
	}
	s.Log.Warn("the server that the states were fed from no longer answers, or has lost its data; they are rebuilt from the one that does")
	s.counters.serverChanges.Inc()
	s.dropAll()
	s.next.probe = time.Time{}
	return nil
}

// notePickedByQuery gives up holding on to one server if the upstream keeps picking them by what
// is asked. Its own answers then switch replicas from one range to the next, as Thanos's do.
func (s *Maintainer) notePickedByQuery() {
	const often, within = 3, 10 * time.Minute
	s.pickedByQuery = slices.DeleteFunc(s.pickedByQuery, func(t time.Time) bool { return s.Now().Sub(t) > within })
	s.pickedByQuery = append(s.pickedByQuery, s.Now())
	if len(s.pickedByQuery) >= often {
		s.Log.Warn("the upstream picks a replica by what is asked; states take whichever answers")
		s.publish(func(v *view) { v.profile.PicksReplicas = true })
	}
}

var errSilent = errors.New("the upstream accepts requests and does not answer them")

// watchSilence ends a piece of work as soon as the upstream does not answer even a trivial query.
// The work's own time limit is long, since a large query may rightly take minutes.
func (s *Maintainer) watchSilence(ctx context.Context, end context.CancelCauseFunc) {
	const every, patience = 2 * time.Second, 6 * time.Second
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		ping, cancel := context.WithTimeout(ctx, patience)
		err := s.Upstream.Ping(ping)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			end(errSilent)
		}
	}
}
