package timeseries

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTheQueriesOfKeptBodiesCountTowardTheirLimit(t *testing.T) {
	const queryBytes = 1 << 20
	kept := newSharedReads()
	for i := range 40 {
		query := strconv.Itoa(i) + strings.Repeat(" ", queryBytes)
		kept.keepBody(Request{Query: query}, Answer{JSON: []byte("{}")}, time.Time{})
	}
	if len(kept.bodies) != 31 {
		t.Errorf("%d queries of 1 MiB are kept in 32 MiB, want 31", len(kept.bodies))
	}
}
