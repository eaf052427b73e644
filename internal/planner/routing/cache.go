package routing

import "sync"

// cacheBytes is the most that a cache takes, however large the budget.
const cacheBytes = 24 << 20

// Cache keeps what queries were compiled to, since a dashboard asks the same ones all day. It
// starts over when it is full. The zero value is empty, and safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu    sync.RWMutex
	known map[K]V
	bytes int64
}

// Get returns what is kept under a key, or else computes and keeps it. Compute also estimates its bytes.
func (c *Cache[K, V]) Get(key K, compute func() (V, int64)) V {
	c.mu.RLock()
	value, ok := c.known[key]
	c.mu.RUnlock()
	if ok {
		return value
	}
	value, bytes := compute()
	c.mu.Lock()
	defer c.mu.Unlock()
	if other, ok := c.known[key]; ok {
		return other
	}
	c.bytes += bytes
	if c.known == nil || c.bytes > cacheBytes {
		c.known = map[K]V{}
		c.bytes = bytes
	}
	c.known[key] = value
	return value
}

// Clear forgets everything.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = nil
}
