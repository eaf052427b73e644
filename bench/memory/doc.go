// Package memory measures the peak resident memory of asapd serve under work that is larger than its --memory.
package memory
