// Package history notices when samples change after they were sealed: a backlog arrives, a series
// is deleted, a block is backfilled.
//
// A [Ledger] holds a digest of each block of time under each selector that states read. The
// upstream computes it, before the block is read. Asking for it again and comparing covers every
// instant of every state over that block. The newest block is still growing, so it has a digest
// for each of its slices instead.
//
// The recent blocks, where samples can arrive without a trace, are compared every slice. The others
// are compared after a sign, and in a rotation that takes at most a hundredth of the time.
//
// A ledger is for one goroutine. Times are milliseconds since 1970.
package history
