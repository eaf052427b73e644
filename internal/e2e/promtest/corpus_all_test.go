//go:build servers

package promtest

import (
	"testing"
	"time"
)

// It needs no server, but takes long, so it runs with the tests that do.
func TestEveryDashboardOfTheCorpusReplays(t *testing.T) {
	replayCorpus(t, 1, 204, 30*time.Minute).expectAtLeast(89, 91)
}
