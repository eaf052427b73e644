package summaries

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/ir"
)

// The size of the summary that a measure holds.
const (
	// LeastShare of the total weight makes a key sure to be held while rows are added.
	LeastShare = 1.0 / 2048
	// StoredKeys is how many of the heaviest keys are kept afterwards.
	StoredKeys = 256
)

// Item is a key with bounds on the sum of its weights.
type Item struct {
	Key         string
	Least, Most float64
}

// TopK is a Space-Saving summary that evicts in bulk, which spares it a heap. It holds every key
// that has more than epsilon of the total weight, and knows each key's weight to within that much.
type TopK struct {
	epsilon  float64
	items    []Item
	slots    []int32 // a hash table, at most half full: one more than an item's position, or 0
	floor    float64 // no key that is not held weighs more
	keyBytes int
}

// NewTopK returns an empty summary.
func NewTopK(epsilon float64) (*TopK, error) {
	if !(epsilon >= 1e-6 && epsilon < 1) {
		return nil, fmt.Errorf("no top-k summary keeps epsilon %v", epsilon)
	}
	return &TopK{epsilon: epsilon}, nil
}

// Add adds to a key's weight. A weight that is negative or not finite gives [ErrAssumption], and
// from then on nothing is known of any key.
func (t *TopK) Add(key string, weight float64) error {
	if !(weight >= 0 && weight <= math.MaxFloat64) {
		t.floor = math.Inf(1)
		return ErrAssumption
	}
	item := t.item(key)
	item.Least, item.Most = item.Least+weight, item.Most+weight
	t.evict()
	return nil
}

func (t *TopK) item(key string) *Item {
	i := t.indexOf(key)
	return &t.items[i]
}

// slotOf returns the slot that has a key, or else the empty one where it belongs.
func (t *TopK) slotOf(key string) *int32 {
	mask := uint64(len(t.slots) - 1)
	for i := xxh3.HashString(key) & mask; ; i = (i + 1) & mask {
		if slot := &t.slots[i]; *slot == 0 || t.items[*slot-1].Key == key {
			return slot
		}
	}
}

func (t *TopK) reindex(slots int) {
	if slots != len(t.slots) {
		t.slots = make([]int32, slots)
	}
	clear(t.slots)
	for i, item := range t.items {
		*t.slotOf(item.Key) = int32(i + 1)
	}
}

// indexOf adds a key unless it is held. It is copied, since it may be part of a large text.
func (t *TopK) indexOf(key string) int {
	const fewestSlots = 16
	if 2*len(t.items) >= len(t.slots) {
		t.reindex(max(fewestSlots, 4*len(t.slots)))
	}
	slot := t.slotOf(key)
	if *slot == 0 {
		t.items = append(t.items, Item{strings.Clone(key), 0, t.floor})
		t.keyBytes += len(key)
		*slot = int32(len(t.items))
	}
	return int(*slot - 1)
}

func heavierFirst(a, b Item) int {
	return cmp.Or(cmp.Compare(b.Most, a.Most), cmp.Compare(a.Key, b.Key))
}

// evict keeps the heavier half, or less where weights tie, once the summary is full. Raising the floor by some weight uses up
// that much of each key that stays, so the floor never passes epsilon of the total.
func (t *TopK) evict() {
	kept := int(math.Ceil(1 / t.epsilon))
	if len(t.items) > 2*kept {
		t.Keep(kept)
	}
}

// Keep drops all but some of the heaviest keys.
func (t *TopK) Keep(kept int) {
	if len(t.items) <= kept {
		return
	}
	weights := make([]float64, len(t.items))
	for i, item := range t.items {
		weights[i] = -item.Most
	}
	place(weights, kept)
	t.floor, t.keyBytes = max(t.floor, -weights[kept]), 0
	t.items = slices.DeleteFunc(t.items, func(item Item) bool { return item.Most <= t.floor })
	for _, item := range t.items {
		t.keyBytes += len(item.Key)
	}
	t.reindex(len(t.slots))
}

// Top returns up to k keys, the heaviest first, and a weight that no other key is above.
func (t *TopK) Top(k int) (top []Item, others float64) {
	top = slices.SortedFunc(slices.Values(t.items), heavierFirst)
	if k < len(top) {
		return top[:k], top[k].Most
	}
	return top, t.floor
}

// Leaders returns the k heaviest keys and those tied with the last, the heaviest first. It gives [ErrAssumption]
// unless these and their order are certain, and each one's Least is within a relative error of its weight.
func (t *TopK) Leaders(k int, epsilon float64) (*TopK, error) {
	const largestWhole = 1 << 53 // a greater sum of integers has been rounded
	all, _ := t.Top(len(t.items))
	n := min(k, len(all))
	for n > 0 && n < len(all) && all[n].Most >= all[n-1].Least {
		n++
	}
	if t.floor > 0 && (n < k || all[n-1].Least <= t.floor) {
		return nil, ErrAssumption
	}
	for i, item := range all[:n] {
		if item.Least <= 0 || item.Most >= largestWhole || item.Most-item.Least > epsilon*item.Most {
			return nil, ErrAssumption
		}
		if i > 0 && all[i-1].Least <= item.Most && (all[i-1].Least != all[i-1].Most || item.Least != item.Most) {
			return nil, ErrAssumption
		}
	}
	leaders := &TopK{epsilon: t.epsilon}
	for _, item := range all[:n] {
		*leaders.item(item.Key) = item
	}
	return leaders, nil
}

// Items returns the keys that are held. Those of [TopK.Leaders] are in order.
func (t *TopK) Items() []Item { return t.items }

// Merge implements [Summary].
func (t *TopK) Merge(other Summary) error {
	o, ok := other.(*TopK)
	if !ok || o.epsilon != t.epsilon {
		return errOtherSketch
	}
	shared := make([]bool, len(t.items)+len(o.items))
	for _, theirs := range o.items {
		i := t.indexOf(theirs.Key)
		shared[i], t.items[i].Least, t.items[i].Most = true, t.items[i].Least+theirs.Least, t.items[i].Most+theirs.Most
	}
	for i := range t.items {
		if !shared[i] {
			t.items[i].Most += o.floor
		}
	}
	t.floor += o.floor
	t.evict()
	return nil
}

// Bytes implements [Summary].
func (t *TopK) Bytes() int { return 2*headerBytes + 32*cap(t.items) + 4*len(t.slots) + t.keyBytes }

// AppendBinary implements [Summary].
func (t *TopK) AppendBinary(b []byte) ([]byte, error) {
	b = appendFloat(appendHeader(b, ir.Sketch{Family: ir.SpaceSaving, Epsilon: t.epsilon}), t.floor)
	b = binary.AppendUvarint(b, uint64(len(t.items)))
	for _, item := range t.items {
		b = appendFloat(appendFloat(appendText(b, item.Key), item.Least), item.Most)
	}
	return b, nil
}

func (t *TopK) decode(r *reader) {
	t.floor = r.float()
	for range r.length(17) {
		item := t.item(r.text())
		item.Least, item.Most = r.float(), r.float()
	}
}
