package report

import (
	stdbytes "bytes"
	"io"
	"os"
	"regexp"

	"golang.org/x/term"
)

// Terminal returns a writer that colours what this package prints, if out is a terminal and the
// user has not opted out, and otherwise out itself. Colour is added to finished lines, so it never
// disturbs their alignment.
func Terminal(out io.Writer) io.Writer {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return out
	}
	return &painter{out: out}
}

var colours = []struct {
	what *regexp.Regexp // with the part to colour as its second group
	code string
}{
	{regexp.MustCompile(`^()(== .*|Lowered|Normalized.*|Candidates? .*|Declined|[A-Z]+(?:  +[A-Z][A-Z, -]*)+)$`), "1"},
	{regexp.MustCompile(`^( +)([A-Z][a-zA-Z]+)(?: [^ ]|$)`), "36"},
	{regexp.MustCompile(`(  |^)(state  |chosen$|\+ \w+)`), "32"},
	{regexp.MustCompile(`(  |^)(mixed  |lost:|~ \w+)`), "33"},
	{regexp.MustCompile(`^()([-!] \w+)`), "31"},
}

type painter struct {
	out  io.Writer
	line []byte
}

func (p *painter) Write(text []byte) (int, error) {
	p.line = append(p.line, text...)
	for {
		line, rest, whole := stdbytes.Cut(p.line, []byte("\n"))
		if !whole {
			return len(text), nil
		}
		painted := string(line)
		for _, c := range colours {
			if m := c.what.FindStringSubmatchIndex(painted); m != nil {
				painted = painted[:m[4]] + "\x1b[" + c.code + "m" + painted[m[4]:m[5]] + "\x1b[0m" + painted[m[5]:]
				break
			}
		}
		if _, err := io.WriteString(p.out, painted+"\n"); err != nil {
			return 0, err
		}
		p.line = rest
	}
}
