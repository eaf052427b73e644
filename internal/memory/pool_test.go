package memory

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

const mebibyte = 1 << 20

type cache struct{ bytes int64 }

func (c *cache) Bytes() int64       { return c.bytes }
func (c *cache) Shrink(bytes int64) { c.bytes = bytes }

func TestWorkWaitsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(100 * mebibyte)
		first, _ := pool.Admit(t.Context(), "the first", 80*mebibyte)
		impatient, giveUp := context.WithCancel(t.Context())
		var order []string
		ask := func(ctx context.Context, name string, bytes int64) {
			go func() {
				if lease, err := pool.Admit(ctx, name, bytes); err == nil {
					order = append(order, name)
					lease.Close()
				}
			}()
			synctest.Wait()
		}
		ask(impatient, "impatient", 50*mebibyte)
		ask(t.Context(), "huge", 500*mebibyte)
		ask(t.Context(), "small", mebibyte)
		giveUp()
		synctest.Wait()
		if len(order) > 0 {
			t.Fatalf("%v did not wait", order)
		}
		first.Close()
		synctest.Wait()
		if len(order) != 2 || order[0] != "huge" || pool.Leased() != 0 {
			t.Errorf("admitted %v, and %d bytes are still leased", order, pool.Leased())
		}
	})
}

func TestWorkTakesThePlaceOfSpareThingsButNotOfStates(t *testing.T) {
	pool, spare := NewPool(100*mebibyte), &cache{bytes: 50 * mebibyte}
	pool.AddSpare(spare)
	pool.NewKeeper(nil).Report([]State{{ID: "s", Bytes: 40 * mebibyte}})
	lease := pool.Begin("a sort")
	if err := lease.Grow(45 * mebibyte); err != nil || spare.bytes != 15*mebibyte {
		t.Errorf("got %v, and %d spare bytes", err, spare.bytes)
	}
	var refusal *Error
	if err := lease.Grow(16 * mebibyte); !errors.As(err, &refusal) || refusal.Purpose != "a sort" || pool.Leased() != 45*mebibyte {
		t.Errorf("got %v, with %d bytes leased", err, pool.Leased())
	}
}

func TestTheStateThatSavesLeastGoesWhoeverHasIt(t *testing.T) {
	pool, woken := NewPool(100), false
	first, second := pool.NewKeeper(func() { woken = true }), pool.NewKeeper(nil)
	held := []State{{ID: "useful", Bytes: 30, Saves: 3}, {ID: "idle", Bytes: 30, Saves: 1}, {ID: "rows", Bytes: 10, Saves: Pinned}}
	if id, evict := first.Report(held); evict {
		t.Errorf("%s has to go though all fit", id)
	}
	if id, evict := second.Report([]State{{ID: "new", Bytes: 50, Saves: 4}}); evict || !woken {
		t.Errorf("the second keeper is to evict %q, and the first was woken: %v", id, woken)
	}
	if id, _ := first.Report(held); id != "idle" {
		t.Errorf("%q has to go", id)
	}
}

func TestAnOverdraftLeavesOthersTheirReservation(t *testing.T) {
	pool := NewPool(100)
	modest, _ := pool.Admit(t.Context(), "the modest", 30)
	greedy := pool.Begin("the greedy")
	if free := greedy.Charge(80); free != -10 {
		t.Errorf("the greedy has %d bytes free", free)
	}
	if free := modest.Charge(10); free != 20 {
		t.Errorf("the modest has %d bytes free", free)
	}
	greedy.Close()
	if free := modest.Charge(0); free != 90 {
		t.Errorf("alone, the modest has %d bytes free", free)
	}
}
