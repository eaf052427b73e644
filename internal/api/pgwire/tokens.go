package pgwire

import (
	"regexp"
	"strings"
)

// token is a word, a quoted text or one other byte. Finding statements and the few that are not
// queries takes no more; PostgreSQL's own parser reads the queries.
type token struct {
	text string
	at   int // in bytes
}

func (t token) end() int { return t.at + len(t.text) }

// word returns the token as a keyword is compared.
func (t token) word() string { return strings.ToLower(t.text) }

// value returns what a name or a string stands for.
func (t token) value() string {
	if quote := t.text[:1]; len(t.text) > 1 && (quote == "'" || quote == `"`) {
		return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
	}
	return t.text
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// split returns the tokens of each statement that has any.
func split(text string) (statements [][]token) {
	var current []token
	for at := 0; at < len(text); {
		n, blank := next(text[at:])
		if t := (token{text[at : at+n], at}); t.text == ";" && current != nil {
			statements, current = append(statements, current), nil
		} else if t.text != ";" && !blank {
			current = append(current, t)
		}
		at += n
	}
	if current != nil {
		statements = append(statements, current)
	}
	return statements
}

var dollarTag = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

func inWord(b byte) bool {
	return b >= 0x80 || b == '_' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

// next returns the length of what a text starts with. What is not closed runs to the end, for the parser to refuse.
func next(s string) (n int, blank bool) {
	switch {
	case strings.IndexByte(" \t\r\n\f\v", s[0]) >= 0:
		return 1, true
	case strings.HasPrefix(s, "--"):
		if n = strings.IndexAny(s, "\r\n"); n < 0 {
			n = len(s)
		}
		return n, true
	case strings.HasPrefix(s, "/*"):
		return comment(s)
	case s[0] == '\'' || s[0] == '"':
		return quoted(s, false), false
	case len(s) > 1 && s[0]|0x20 == 'e' && s[1] == '\'':
		return 1 + quoted(s[1:], true), false
	case s[0] == '$':
		if tag := dollarTag.FindString(s); tag != "" {
			_, after, _ := strings.Cut(s[len(tag):], tag)
			return len(s) - len(after), false
		}
	}
	for n = 1; inWord(s[0]) && n < len(s) && (inWord(s[n]) || s[n] == '$'); {
		n++
	}
	return n, false
}

func comment(s string) (n int, closed bool) {
	for depth := 0; n < len(s); n++ {
		if strings.HasPrefix(s[n:], "/*") {
			depth, n = depth+1, n+1
		} else if strings.HasPrefix(s[n:], "*/") {
			if depth, n = depth-1, n+1; depth == 0 {
				return n + 1, true
			}
		}
	}
	return len(s), false
}

func quoted(s string, escapes bool) int {
	for n := 1; n < len(s); n++ {
		if escapes && s[n] == '\\' || s[n] == s[0] && n+1 < len(s) && s[n+1] == s[0] {
			n++
		} else if s[n] == s[0] {
			return n + 1
		}
	}
	return len(s)
}
