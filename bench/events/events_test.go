//go:build servers

package events

import (
	"strings"
	"testing"
)

func TestSmallRunAnswersFromStates(t *testing.T) {
	var out strings.Builder
	if err := Run(t.Context(), t.TempDir(), 1_000_000, &out); err != nil {
		t.Fatal(err)
	}
	if t.Log(out.String()); strings.Count(out.String(), "(state, ") != len(panels) {
		t.Error("a panel was not answered from a state")
	}
}
