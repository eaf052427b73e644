package workload

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file finds the cause of a syntax error. A parser says only where it could not go on.

const (
	oddSpaces       = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000"
	oddSpaceMessage = "a no-break or other special space stands here, as in text copied from a page: type a plain space"
	fenceMessage    = "a Markdown code fence (```) is no part of the file: remove this line and its partner"
)

var (
	leadingFence = regexp.MustCompile("\\A\\s*```")
	oddIndent    = regexp.MustCompile(`(?m)^[ \t-]*(?:"?\w+"?:)?[` + oddSpaces + `]`)
	tabIndent    = regexp.MustCompile(`^[ -]*\t\s*\S`)
	needsQuotes  = regexp.MustCompile(`^[ -]*\w+:\s+(?:[\[{*&%@` + "`" + `]|[^"'].*: )`)
	yamlFault    = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// jsonStart leaves out YAML's {key: value} and a template's {{.
	jsonStart = regexp.MustCompile(`(?s)\A(?:\s|//[^\n]*|/\*.*?\*/)*(?:\[\s*)?\{\s*(?:["'“/` + oddSpaces + `]|\z)`)
)

// strayLines are what a file may have picked up anywhere.
var strayLines = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile("(?m)^```"), fenceMessage},
	{regexp.MustCompile(`(?m)^<{7} `), "a merge conflict starts here: resolve it"},
	{oddIndent, oddSpaceMessage},
}

func (s *source) lineAt(offset int) int { return 1 + strings.Count(s.text[:offset], "\n") }

// strayLine returns the error for a line that explains why a file does not parse, or nil.
func (s *source) strayLine() error {
	for _, stray := range strayLines {
		if at := stray.pattern.FindStringIndex(s.text); at != nil {
			return errorAt(s.name, s.lineAt(at[0]), "%s", stray.message)
		}
	}
	return nil
}

// fenced fails for a file of any kind that was pasted with its code fence.
func (s *source) fenced() error {
	if at := leadingFence.FindStringIndex(s.text); at != nil {
		return errorAt(s.name, s.lineAt(at[1]), "%s", fenceMessage)
	}
	return nil
}

// jsonFault says why a file that is meant as JSON is not, or returns nil. YAML takes more than JSON does,
// but it would read a comment as part of the next key: isComment tells that case.
func (s *source) jsonFault() (isComment bool, err error) {
	var syntax *json.SyntaxError
	if !jsonStart.MatchString(s.text) || !errors.As(json.Unmarshal([]byte(s.text), new(json.RawMessage)), &syntax) {
		return false, nil
	}
	at := max(int(syntax.Offset)-1, 0)
	before, rest := strings.TrimSpace(s.text[:at]), s.text[at:]
	cause := syntax.Error()
	switch first := []rune(rest[:min(len(rest), 4)])[0]; {
	case json.NewDecoder(strings.NewReader(s.text)).Decode(new(json.RawMessage)) == io.ErrUnexpectedEOF: //nolint:errorlint // it is not wrapped
		cause = "the file ends too early: it was cut short, or a bracket is not closed"
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"):
		isComment = true
		cause = "JSON has no comments: remove this one"
	case strings.ContainsRune(oddSpaces, first):
		cause = oddSpaceMessage
	case strings.ContainsRune("'“”‘’", first):
		cause = `its quotes must be plain double ones (")`
	case strings.ContainsRune("]}", first) && strings.HasSuffix(before, ","):
		at = len(before)
		cause = "no comma may follow the last item"
	case first == '{' && json.Valid([]byte(before)): // an object a line, as in a log
		return false, nil
	}
	return isComment, errorAt(s.name, s.lineAt(at), "not valid JSON: %s", cause)
}

// explainYAML turns the YAML parser's error into one that names the cause.
func (s *source) explainYAML(err error) error {
	if stray := s.strayLine(); stray != nil {
		return stray
	}
	number, message := 1, err.Error()
	if m := yamlFault.FindStringSubmatch(message); m != nil {
		given, _ := strconv.Atoi(m[1])
		number, message = max(given, 1), m[2]
	}
	// The parser names the line where it stopped, or an earlier one where it began what it could not end.
	lines := strings.Split(s.text, "\n")
	for i := number - 1; i < len(lines); i++ {
		near := i <= number
		switch line := lines[i]; {
		case tabIndent.MatchString(line) && (near || strings.Contains(message, "tab")):
			return errorAt(s.name, i+1, "not valid YAML: the line is indented with a tab, and YAML takes only spaces")
		case near && strings.HasPrefix(strings.TrimSpace(line), "//"), i == 0 && strings.HasPrefix(line, "//"):
			return errorAt(s.name, i+1, "not valid YAML: a comment starts with #, not //")
		case near && needsQuotes.MatchString(line):
			return errorAt(s.name, i+1, "not valid YAML: %s (quote a value that holds \": \" or starts with a bracket)", message)
		}
	}
	advice := "check how this line and the next ones are indented"
	if strings.Contains(message, "end of stream") {
		advice = "a quote is not closed, or the file was cut short"
	}
	return errorAt(s.name, number, "not valid YAML: %s (%s)", message, advice)
}

// oddSpace finds a special space that was meant as indentation, and that the parser took for part of a key.
func (s *source) oddSpace(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && oddIndent.MatchString(n.Value) {
		return errorAt(s.name, n.Line, "%s", oddSpaceMessage)
	}
	for _, child := range n.Content {
		if err := s.oddSpace(child); err != nil {
			return err
		}
	}
	return nil
}

// IsSyntaxError reports whether a reason for skipping a file is that its JSON or YAML does not parse.
func IsSyntaxError(reason string) bool {
	return strings.Contains(reason, "not valid JSON: ") || strings.Contains(reason, "not valid YAML: ") ||
		strings.Contains(reason, oddSpaceMessage) || strings.Contains(reason, fenceMessage)
}
