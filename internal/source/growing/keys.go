package growing

import "time"

// KeysLast is how long an idempotency key is remembered after its batch was appended.
const KeysLast = 7 * 24 * time.Hour

// entry is what is remembered of an append.
type entry struct {
	Key, Digest string
	Rows        int
	At          time.Time // zero in format 1
}

// keys holds the entries of the appends that had a key, until they expire.
type keys struct {
	byKey map[string]entry
	order []entry // oldest first
}

func (k *keys) remember(now time.Time, entries ...entry) {
	for _, e := range entries {
		if e.Key != "" {
			k.byKey[e.Key] = e
			k.order = append(k.order, e)
		}
	}
	k.expire(now)
}

func (k *keys) expire(now time.Time) {
	for len(k.order) > 0 && now.Sub(k.order[0].At) > KeysLast {
		if oldest := k.order[0]; k.byKey[oldest.Key].At.Equal(oldest.At) { // or it has been used again
			delete(k.byKey, oldest.Key)
		}
		k.order = k.order[1:]
	}
}

func (k *keys) find(now time.Time, key string) (entry, bool) {
	k.expire(now)
	e, found := k.byKey[key]
	return e, found
}
