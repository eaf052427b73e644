package tables

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

const (
	repeats     = 3 // how often a query comes before it is planned for
	mostHabits  = 500
	longestText = 16 << 10
	forgetAfter = 7 * 24 * time.Hour
	learnedFile = "learned-sql"
)

// habit is the queries that differ only in their times.
type habit struct {
	Text        string // the newest
	Count       int
	First, Last time.Time
}

// traffic is what has been asked.
type traffic struct {
	mu      sync.Mutex
	habits  map[string]*habit
	edition int // changes when the learned queries do
}

func (t *traffic) note(st *Statement, now time.Time) {
	readsTable := false
	ir.Walk(st.Root, func(n ir.Node) {
		scan, ok := n.(*ir.Scan)
		readsTable = readsTable || ok && !scan.Table.Metric && pgcatalog.Columns(scan.Table.Name) == nil
	})
	if !readsTable || len(st.text) > longestText {
		return
	}
	sum := sha256.Sum256([]byte(planner.Timeless(st.text)))
	name := fmt.Sprintf("learned-sql-%x", sum[:8])
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.habits[name]
	if h == nil {
		if len(t.habits) >= mostHabits { // what came once goes first, then what came longest ago
			t.forget(slices.MinFunc(slices.Collect(maps.Keys(t.habits)), func(a, b string) int {
				x, y := t.habits[a], t.habits[b]
				return cmp.Or(cmp.Compare(min(x.Count, repeats), min(y.Count, repeats)), x.Last.Compare(y.Last))
			}))
		}
		h = &habit{First: now}
		t.habits[name] = h
	}
	// Its rate is better known each time that the count has grown tenfold.
	if h.Text, h.Last, h.Count = st.text, now, h.Count+1; h.Count == repeats || h.Count == 10*repeats || h.Count%(100*repeats) == 0 {
		t.edition++
	}
}

func (t *traffic) forget(name string) {
	if t.habits[name].Count >= repeats {
		t.edition++
	}
	delete(t.habits, name)
}

func (t *traffic) queries() (learned []workload.Query, edition int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.habits)) {
		if h := t.habits[name]; time.Since(h.Last) > forgetAfter {
			t.forget(name)
		} else if h.Count >= repeats {
			every := max(h.Last.Sub(h.First)/time.Duration(h.Count-1), time.Second).Round(time.Second)
			learned = append(learned, workload.Query{Name: name, Group: "learned", Language: workload.SQL, Text: h.Text, Every: every, Range: time.Hour})
		}
	}
	return learned, t.edition
}

func (t *traffic) save(dir *datadir.Dir) error {
	t.mu.Lock()
	content, err := json.Marshal(t.habits)
	t.mu.Unlock()
	if dir == nil || err != nil {
		return err
	}
	return dir.Write(learnedFile, content)
}

func (t *traffic) load(dir *datadir.Dir) {
	if dir == nil || !dir.Read(learnedFile, func(content []byte) error { return json.Unmarshal(content, &t.habits) }) || t.habits == nil {
		t.habits = map[string]*habit{}
	}
}
