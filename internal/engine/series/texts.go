package series

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/ir"
)

// Memo remembers what was made of series' labels. For one instant that is most of a query's work,
// and a dashboard's next panel or refresh has the same series. The zero value is empty, and it is
// safe for concurrent use.
type Memo struct {
	mu sync.Mutex
	// When newer is full it takes the place of older, so what is not used again is soon gone.
	newer, older           map[memoKey]*memoEntry
	newerBytes, olderBytes int64
}

// memoKey tells most lists of texts apart without reading them all.
type memoKey struct {
	work        string
	count       int
	first, last uint64
}

type memoEntry struct {
	inputs, outputs []string
	bytes           int64
}

// Bytes returns about what the memo holds.
func (m *Memo) Bytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newerBytes + m.olderBytes
}

// Shrink forgets everything.
func (m *Memo) Shrink(int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.newer, m.older = nil, nil
	m.newerBytes, m.olderBytes = 0, 0
}

func (m *Memo) put(key memoKey, entry *memoEntry) {
	const generationBytes = 16 << 20
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer[key] == entry || entry.bytes > generationBytes {
		return
	}
	if m.newer == nil || m.newerBytes+entry.bytes > generationBytes {
		m.older = m.newer
		m.olderBytes = m.newerBytes
		m.newer = map[memoKey]*memoEntry{}
		m.newerBytes = 0
	}
	m.newer[key] = entry
	m.newerBytes += entry.bytes
}

// of returns what some work makes of some texts. Texts that are at the same place in memory
// compare equal without being read, and those from a memo or a head are. The memo may be nil.
func (m *Memo) of(work string, inputs []string, compute func() ([]string, error)) ([]string, error) {
	const few = 8
	if m == nil || len(inputs) < few {
		return compute()
	}
	key := memoKey{work, len(inputs), xxh3.HashString(inputs[0]), xxh3.HashString(inputs[len(inputs)-1])}
	m.mu.Lock()
	entry := cmp.Or(m.newer[key], m.older[key])
	m.mu.Unlock()
	if entry == nil || !slices.Equal(entry.inputs, inputs) {
		outputs, err := compute()
		if err != nil {
			return nil, err
		}
		const header = 16
		entry = &memoEntry{inputs: inputs, outputs: outputs, bytes: header * int64(len(inputs))}
		for _, text := range outputs {
			entry.bytes += int64(header + len(text))
		}
	}
	m.put(key, entry)
	return entry.outputs, nil
}

// texts evaluates expressions of text for each row, which must have been split by value. The results
// of one row follow each other, and are not to be changed.
func (e *Evaluator) texts(ctx context.Context, exprs []ir.Expr, in *Relation) ([]string, error) {
	funcs, err := compileAll(exprs, compileText)
	if err != nil || len(funcs) == 0 {
		return nil, err
	}
	compute := func() ([]string, error) {
		const perText = 32
		all := make([]string, len(in.Rows)*len(funcs))
		return all, parallel(ctx, len(in.Rows), perText*len(all), in.Grid, func(*worker) func(int) {
			return func(i int) {
				for j, f := range funcs {
					all[i*len(funcs)+j] = f(&in.Rows[i])
				}
			}
		})
	}
	var work string
	var columns []int
	readsValues := false
	for _, expr := range exprs {
		work += expr.ID().String()
		ir.Contains(expr, func(x ir.Expr) bool {
			if ref, ok := x.(*ir.Ref); ok && !slices.Contains(columns, ref.Index) {
				columns = append(columns, ref.Index)
				readsValues = readsValues || !isText(ref.Type())
			}
			return false
		})
	}
	_, isColumn := exprs[0].(*ir.Ref)
	if readsValues || e.env.Memo == nil || len(exprs) == 1 && isColumn {
		return compute()
	}
	inputs := make([]string, 0, len(in.Rows)*len(columns))
	for i := range in.Rows {
		for _, column := range columns {
			inputs = append(inputs, in.Rows[i].Columns[column].Text)
		}
	}
	return e.env.Memo.of(work, inputs, compute)
}

var withoutName = []ir.Expr{ir.DropLabels(ir.NewRef(0, ir.Labels.Type()), ir.MetricName)}

// dropNames takes the metric's name from the labels of a vector that is not shared yet.
func (e *Evaluator) dropNames(ctx context.Context, r *Relation) error {
	labels, err := e.texts(ctx, withoutName, r)
	for i := range labels {
		r.Rows[i].Columns[0].Text = labels[i]
	}
	return err
}

// areDistinct reports whether no two texts are equal.
func (e *Evaluator) areDistinct(texts []string) bool {
	repeated, _ := e.env.Memo.of("first repeated", texts, func() ([]string, error) { // it cannot fail
		seen := make(map[string]bool, len(texts))
		for _, text := range texts {
			if seen[text] {
				return []string{text}, nil
			}
			seen[text] = true
		}
		return nil, nil
	})
	return len(repeated) == 0
}
