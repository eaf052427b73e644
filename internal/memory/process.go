package memory

import (
	"os"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The process stays under residentFactor × the pool's limit + residentBase.
const (
	residentFactor = 1.3
	residentBase   = 150e6
)

// Resident returns the most memory that a process with a pool of that limit takes.
func Resident(limit int64) int64 { return int64(residentFactor*float64(limit) + residentBase) }

// DefaultForCommand is the limit of a command that runs to its end, beside other programs: half of
// the largest that the machine or the container allows.
func DefaultForCommand() int64 { return largestLimit(systemMemory()) / 2 }

// Default returns the pool that all work shares which is given none. It has a command's default limit.
var Default = sync.OnceValue(func() *Pool { return NewPool(DefaultForCommand()) })

// DefaultForServer is the limit of a server: 1 GiB, or less where the machine or the container is small.
func DefaultForServer() int64 { return min(1<<30, largestLimit(systemMemory())) }

// largestLimit returns the limit with which the process just fits in some bytes.
func largestLimit(bytes int64) int64 {
	const least = 16 << 20
	limit := int64((float64(bytes) - residentBase) / residentFactor)
	return max(limit>>20<<20, least)
}

// systemMemory returns the least of the machine's memory, the container's limit and the process's own.
var systemMemory = sync.OnceValue(func() int64 {
	const assumed = 12 << 30 // where the system does not say
	least, err := memlimit.FromSystem()
	if err != nil {
		least = assumed
	}
	container, err := memlimit.FromCgroup()
	if err == nil && container > 0 {
		least = min(least, container)
	}
	return int64(min(least, processLimit()))
})

// Heap returns the most that Go's heap should take, with its garbage, beside a pool of that limit.
func Heap(limit int64) int64 {
	const base = 64 << 20 // the rest of residentBase is for the program itself
	return limit/4*5 + base
}

// LimitHeap makes the garbage collector keep the process near a pool's limit, unless GOMEMLIMIT is set.
func LimitHeap(limit int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(Heap(limit))
	}
}
