package report

import (
	"io"
	"strings"
	"testing"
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
