package workload

import (
	"regexp"
	"strings"
)

var (
	sqlStart    = regexp.MustCompile(`(?is)^[(\s]*(select[\s*(]|with\s+(recursive\s+)?\S+\s*(\(.*?\)\s*)?as\b|values\s*\()`)
	dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\d_]*)?\$`)
)

func isSQL(src *source) bool {
	for i := 0; i < len(src.text); {
		n, blank := sqlToken(src.text[i:])
		if n < 0 {
			return false
		}
		if !blank {
			return sqlStart.MatchString(src.text[i:])
		}
		i += n
	}
	return false
}

// readSQL splits at the semicolons that are outside strings, quoted names and comments.
func readSQL(l *loader, src *source) error {
	var queries []Query
	start, end, startLine, line := -1, 0, 0, 1
	finish := func() {
		if start >= 0 {
			queries = append(queries, src.query(len(queries)+1, startLine, SQL, src.text[start:end]))
		}
		start = -1
	}
	for i := 0; i < len(src.text); {
		n, blank := sqlToken(src.text[i:])
		switch {
		case n < 0:
			return errorAt(src.name, line, "a quote or comment opens here and is never closed")
		case src.text[i] == ';':
			finish()
		case !blank:
			if start < 0 {
				start, startLine = i, line
			}
			end = i + n
		}
		line += strings.Count(src.text[i:i+n], "\n")
		i += n
	}
	finish()
	l.out.Queries = append(l.out.Queries, queries...)
	return nil
}

// sqlToken measures the token that s starts with, negative if it never ends. Comments are blank.
func sqlToken(s string) (n int, blank bool) {
	switch c := s[0]; {
	case c <= ' ':
		return 1, true
	case strings.HasPrefix(s, "--"):
		comment, _, _ := strings.Cut(s, "\n")
		return len(comment), true
	case strings.HasPrefix(s, "/*"):
		return blockCommentLength(s), true
	case c == '\'' || c == '"':
		return quotedLength(s, 0, false), false
	case strings.HasPrefix(s, "E'") || strings.HasPrefix(s, "e'"):
		return quotedLength(s, 1, true), false
	case c == '$':
		if tag := dollarQuote.FindString(s); tag != "" {
			body, _, closed := strings.Cut(s[len(tag):], tag)
			if !closed {
				return -1, false
			}
			return len(body) + 2*len(tag), false
		}
	}
	for n < len(s) && isWordByte(s[n]) {
		n++
	}
	return max(n, 1), false
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func quotedLength(s string, open int, backslashes bool) int {
	for i := open + 1; i < len(s); i++ {
		switch {
		case backslashes && s[i] == '\\', s[i] == s[open] && i+1 < len(s) && s[i+1] == s[open]:
			i++
		case s[i] == s[open]:
			return i + 1
		}
	}
	return -1
}

// blockCommentLength counts nested comments, as PostgreSQL does.
func blockCommentLength(s string) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			i++
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}
