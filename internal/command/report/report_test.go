package report

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/internal/planner/planfile"
)

func TestATerminalNeverObeysAUsersText(t *testing.T) {
	if got, want := Plain("a\x1b[2J\tb\n\u202ec"), `a\x1b[2J b \u202ec`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestColourLeavesTheTextAsItIs(t *testing.T) {
	var out strings.Builder
	if Terminal(&out) != io.Writer(&out) {
		t.Error("what is no terminal got colour")
	}
	p := &painter{out: &out}
	for _, piece := range []string{"== q1: up\n  Filter x\nrate  sta", "te  exact\nplain\n"} {
		if _, err := io.WriteString(p, piece); err != nil {
			t.Fatal(err)
		}
	}
	if want := "\x1b[1m== q1: up\x1b[0m\n  \x1b[36mFilter\x1b[0m x\nrate  \x1b[32mstate  \x1b[0mexact\nplain\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestAForwardedQueryShowsNoSpeedUp(t *testing.T) {
	var out strings.Builder
	if err := Plan(&out, &planfile.Plan{Queries: []planfile.Query{
		{Name: "one", Source: planfile.FromUpstream, Guarantee: "exact", Seconds: 0.001, SpeedUp: 6.4},
		{Name: "rate", Source: planfile.FromState, Guarantee: "exact", Seconds: 0.001, SpeedUp: 40},
	}}, false); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{`one +upstream +exact +1ms +- `, `rate +state +exact +1ms +40×`} {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row %q in\n%s", row, &out)
		}
	}
}

func TestADiffNamesTheQueryWhoseStepChanged(t *testing.T) {
	at := func(step time.Duration) *planfile.Plan {
		return &planfile.Plan{
			Queries: []planfile.Query{{Name: "rate", Step: model.Duration(step)}},
			States:  []planfile.State{{Contents: planfile.Contents{Kind: "steps", Step: model.Duration(step)}}},
		}
	}
	var out strings.Builder
	if err := Diff(&out, planfile.Compare(at(30*time.Second), at(5*time.Second))); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"~ query  rate", "+ state  steps of 5s", "- state  steps of 30s"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestManyNoticesWithOneReasonShareALine(t *testing.T) {
	var out strings.Builder
	Notices(&out, "> ", []Notice{{"a", "often"}, {"b", "twice"}, {"c", "often"}, {"d", "often"}, {"e", "twice"}, {"f", "often"}})
	if want := "> a, and 3 more: often\n> b: twice\n> e: twice\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
