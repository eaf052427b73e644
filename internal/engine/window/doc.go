// Package window computes window functions over rows that are already in order.
//
// An aggregate over moving frames costs n log n for n rows, whatever the frames: each is put together
// from the nodes of a segment tree, one level at a time.
package window
