package coverage

import (
	"testing"
	"time"

	"github.com/asapd/asapd/ir"
)

func TestTemplateGrain(t *testing.T) {
	for template, want := range map[string]time.Duration{
		"YYYY-MM": day, "Dy DD Mon": day, "YYYY-MM-DD HH24:00": time.Hour, "HH24:MI": time.Minute,
		"HH24:MI:SS": 0, "DD hh24": 0, "DD AM": 0, "MI.MS": 0, "": 0,
	} {
		if got := templateGrain(ir.NewConst(ir.TextValue(template))); got != want {
			t.Errorf("%q stays the same for %v, want %v", template, got, want)
		}
	}
}
