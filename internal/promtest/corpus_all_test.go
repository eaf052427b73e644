//go:build servers

package promtest

import (
	"testing"
	"time"
)

// It needs no server, but takes minutes, so it runs with the tests that do.
func TestEveryDashboardOfTheCorpusReplays(t *testing.T) {
	if total := replayCorpus(t, 1, 204, 30*time.Minute); total.fromStates*100 < total.panels*80 {
		t.Error("under 80% came from states")
	}
}
