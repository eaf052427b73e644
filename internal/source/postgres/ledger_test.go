package postgres

import (
	"slices"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/source/remote"
)

// comparedLedger has two leaves, each of which took half a second to compare.
func comparedLedger(at time.Time) *ledger {
	l := newLedger(time.Hour)
	for oid := range uint32(2) {
		l.leaves[oid] = &leaf{blocks: map[int64]digest{}, sign: "a", pulse: "1", compared: at, took: time.Second / 2, clean: at}
	}
	return l
}

func TestWhichLeavesAreCompared(t *testing.T) {
	start := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		sign, pulse string
		open        []string
		depth       remote.Depth
		after       time.Duration
		want        []uint32
	}{
		"nothing has happened":          {"a", "1", nil, remote.Watched, time.Hour, nil},
		"only the counters catch up":    {"b", "1", nil, remote.Watched, time.Hour, nil},
		"another table is busy":         {"a", "2", nil, remote.Watched, time.Minute, nil},
		"that has gone on for long":     {"a", "2", nil, remote.Watched, time.Hour, []uint32{0, 1}},
		"one leaf has moved":            {"b", "2", nil, remote.Watched, 10 * time.Second, []uint32{1}},
		"a request does not wait":       {"b", "2", nil, remote.Recent, time.Hour, nil},
		"counts may be being held back": {"a", "2", []string{"3/7"}, remote.Watched, 40 * time.Second, []uint32{0, 1}},
	} {
		l := comparedLedger(start)
		l.observe(map[uint32]string{0: "a", 1: c.sign}, c.pulse, start.Add(time.Second))
		l.observeOpen(c.open, start.Add(time.Second))
		if got := l.due(c.depth, c.pulse, start.Add(c.after)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if _, doubted := l.publish(true); doubted.IsZero() != (c.sign == "a" || c.pulse == "1") {
			t.Errorf("%s: it is doubted since %v", name, doubted)
		}
	}
}
