package memory

import (
	"cmp"
	"math"
	"slices"
)

// State is something that a keeper holds.
type State struct {
	ID    string
	Bytes int64
	// Saves is the waiting that it saves, in seconds each second.
	Saves float64
}

// Pinned is what a state saves that must not be evicted, such as appended rows.
const Pinned = math.MaxFloat64

// Keeper is one holder of states. It changes them on its own goroutine, so it asks what has to go.
type Keeper struct {
	pool   *Pool
	wake   func()
	states []State
}

// NewKeeper adds a holder of states. It is woken when another's report means that one of its own has to go.
func (p *Pool) NewKeeper(wake func()) *Keeper {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &Keeper{pool: p, wake: wake}
	p.keepers = append(p.keepers, k)
	return k
}

// Report tells the pool all that the keeper holds, and returns the state that it must evict first,
// if any. The states that save least for each byte go, whichever keeper has them. After an eviction
// the keeper reports again.
func (k *Keeper) Report(states []State) (id string, evict bool) {
	p := k.pool
	p.mu.Lock()
	k.states = states
	p.states = 0
	for _, keeper := range p.keepers {
		for _, s := range keeper.states {
			p.states += s.Bytes
		}
	}
	victims := p.victims()
	p.admitWaiting()
	p.mu.Unlock()
	p.trimSpares()
	for _, v := range victims {
		if v.keeper == k {
			return v.ID, true
		}
		v.keeper.wake()
	}
	return "", false
}

type victim struct {
	State
	keeper *Keeper
}

// victims returns the states without which the rest fit. The caller has the lock.
func (p *Pool) victims() []victim {
	over := p.states - p.limit
	if over <= 0 {
		return nil
	}
	var all []victim
	for _, keeper := range p.keepers {
		for _, s := range keeper.states {
			if s.Bytes > 0 && s.Saves < Pinned {
				all = append(all, victim{s, keeper})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b victim) int { return cmp.Compare(a.Saves/float64(a.Bytes), b.Saves/float64(b.Bytes)) })
	for i, v := range all {
		over -= v.Bytes
		if over <= 0 {
			return all[:i+1]
		}
	}
	return all
}
