package summaries

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

// Frequencies counts how often each value occurs. The caller encodes a value twice: as a key that sorts as
// the value does, and as what it wants back. The zero value has no values.
type Frequencies struct {
	byKey map[string]*frequency
	total uint64
	bytes int
}

type frequency struct {
	value string
	count uint64
}

// Add counts a value once more. Its encoding is asked for only if it is new.
func (f *Frequencies) Add(key []byte, value func() []byte) {
	entry := f.byKey[string(key)]
	if entry == nil {
		entry = f.entry(string(key), string(value()))
	}
	entry.count++
	f.total++
}

func (f *Frequencies) entry(key, value string) *frequency {
	const entryBytes = 64
	if known := f.byKey[key]; known != nil {
		return known
	}
	if f.byKey == nil {
		f.byKey = map[string]*frequency{}
	}
	entry := &frequency{value: value}
	f.byKey[key] = entry
	f.bytes += entryBytes + len(key) + len(value)
	return entry
}

func (f *Frequencies) inOrder(descending bool) []string {
	keys := slices.Sorted(maps.Keys(f.byKey))
	if descending {
		slices.Reverse(keys)
	}
	return keys
}

// Mode returns the first of the most frequent values, or false if there is none.
func (f *Frequencies) Mode(descending bool) (string, bool) {
	best := &frequency{}
	for _, key := range f.inOrder(descending) {
		if entry := f.byKey[key]; entry.count > best.count {
			best = entry
		}
	}
	return best.value, best.count > 0
}

// Percentile returns the first value that reaches a fraction, or false if there is none.
func (f *Frequencies) Percentile(fraction float64, descending bool) (string, bool) {
	wanted, seen := uint64(math.Ceil(fraction*float64(f.total))), uint64(0)
	for _, key := range f.inOrder(descending) {
		seen += f.byKey[key].count
		if seen >= wanted {
			return f.byKey[key].value, true
		}
	}
	return "", false
}

// Merge implements [Summary].
func (f *Frequencies) Merge(other Summary) error {
	o, ok := other.(*Frequencies)
	if !ok {
		return errOtherSketch
	}
	for key, theirs := range o.byKey {
		f.entry(key, theirs.value).count += theirs.count
	}
	f.total += o.total
	return nil
}

// Bytes implements [Summary].
func (f *Frequencies) Bytes() int { return headerBytes + f.bytes }

// AppendBinary implements [Summary].
func (f *Frequencies) AppendBinary(b []byte) ([]byte, error) {
	b = binary.AppendUvarint(appendHeader(b, ir.Sketch{Family: ir.Frequencies}), uint64(len(f.byKey)))
	for _, key := range f.inOrder(false) {
		b = binary.AppendUvarint(appendText(appendText(b, key), f.byKey[key].value), f.byKey[key].count)
	}
	return b, nil
}

// decode adds the encoded counts to those that are there.
func (f *Frequencies) decode(r *reader) {
	for range r.length(3) {
		key, value, count := r.take(r.length(1)), r.take(r.length(1)), r.count()
		entry := f.byKey[string(key)]
		if entry == nil {
			entry = f.entry(string(key), string(value))
		}
		entry.count += count
		f.total += count
	}
}
