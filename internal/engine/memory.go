package engine

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

const outOfMemory sqlstate.Code = "53200"

// maxRows is how many rows or groups an operator can hold: they are numbered in 32 bits.
const maxRows = math.MaxInt32 / 2

func tooManyRows(purpose string) error {
	return sqlstate.ProgramLimitExceeded.Errorf("%s holds more than %d rows", purpose, maxRows)
}

// budget counts the bytes that a run's operators hold. Batches in flight are bounded, and not counted.
type budget struct {
	limit int64
	used  atomic.Int64
}

// account is one operator's share of the budget.
type account struct {
	budget  *budget
	purpose string
	held    atomic.Int64
}

func (r *run) account(purpose string) *account { return &account{budget: &r.budget, purpose: purpose} }

func (a *account) add(bytes int64) error {
	a.held.Add(bytes)
	if a.budget.used.Add(bytes) > a.budget.limit && bytes > 0 {
		return outOfMemory.Errorf("out of memory: the query needs more than its limit of %s for %s; raise --memory, or filter or aggregate earlier",
			byteSize(a.budget.limit), a.purpose)
	}
	return nil
}

// update records that a part of the account, which held *part bytes, now holds that many.
func (a *account) update(part *int64, bytes int64) error {
	bytes, *part = bytes-*part, bytes
	if bytes == 0 {
		return nil
	}
	return a.add(bytes)
}

func (a *account) close() { a.budget.used.Add(-a.held.Swap(0)) }

func byteSize(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024 && unit < 4; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.4g%s", size, []string{"B", "KiB", "MiB", "GiB", "TiB"}[unit])
}

// defaultMemoryLimit leaves room for the garbage collector, which lets the heap reach twice what is live.
var defaultMemoryLimit = sync.OnceValue(func() int64 {
	const assumed = 12 << 30 // where the system does not say
	total := int64(assumed)
	if kibibytes, ok := firstNumber("/proc/meminfo"); ok {
		total = kibibytes << 10
	}
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		if bytes, ok := firstNumber(path); ok {
			total = min(total, bytes)
		}
	}
	return total / 3
})

func firstNumber(path string) (int64, bool) {
	text, _ := os.ReadFile(path) // A missing file has no number.
	for field := range strings.FieldsSeq(string(text)) {
		if n, err := strconv.ParseInt(field, 10, 64); err == nil {
			return n, true
		}
	}
	return 0, false
}
