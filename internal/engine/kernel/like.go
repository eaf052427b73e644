package kernel

import (
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func init() {
	Register(ir.Like, buildLike(func(s string) string { return s }))
	Register(ir.ILike, buildLike(foldASCII))
}

// foldASCII is lower() under the C collation.
func foldASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, s)
}

func buildLike(fold func(string) string) Builder {
	return func(*ir.Call) (Func, error) {
		var source string
		var pattern likePattern
		return Binary(func(text, written string) (_ bool, err error) {
			if pattern == nil || written != source {
				if pattern, err = parseLike(fold(written)); err != nil {
					return false, err
				}
				source = written
			}
			return pattern.matches(fold(text)), nil
		}), nil
	}
}

// likePattern is the parts between a pattern's % signs. A part is the literals between its _ signs.
type likePattern []likePart

type likePart []string

func parseLike(pattern string) (likePattern, error) {
	var parts likePattern
	var part likePart
	var literal []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; c {
		case '%':
			parts, part, literal = append(parts, append(part, string(literal))), nil, nil
		case '_':
			part, literal = append(part, string(literal)), nil
		case '\\':
			if i++; i == len(pattern) {
				return nil, sqlstate.InvalidEscapeSequence.Errorf("LIKE pattern must not end with escape character")
			}
			literal = append(literal, pattern[i])
		default:
			literal = append(literal, c)
		}
	}
	return append(parts, append(part, string(literal))), nil
}

// matches places each middle part as early as it can, which never needs to be taken back.
func (p likePattern) matches(text string) bool {
	text, ok := p[0].cutPrefix(text)
	if !ok || len(p) == 1 {
		return ok && text == ""
	}
	text, ok = p[len(p)-1].cutSuffix(text)
	for _, part := range p[1 : len(p)-1] {
		if !ok {
			break
		}
		text, ok = part.cutFirst(text)
	}
	return ok
}

func (p likePart) cutPrefix(text string) (string, bool) {
	text, ok := strings.CutPrefix(text, p[0])
	for _, literal := range p[1:] {
		if !ok || text == "" {
			return "", false
		}
		_, size := utf8.DecodeRuneInString(text)
		text, ok = strings.CutPrefix(text[size:], literal)
	}
	return text, ok
}

func (p likePart) cutSuffix(text string) (string, bool) {
	text, ok := strings.CutSuffix(text, p[len(p)-1])
	for i := len(p) - 2; i >= 0; i-- {
		if !ok || text == "" {
			return "", false
		}
		_, size := utf8.DecodeLastRuneInString(text)
		text, ok = strings.CutSuffix(text[:len(text)-size], p[i])
	}
	return text, ok
}

func (p likePart) cutFirst(text string) (string, bool) {
	for {
		at := strings.Index(text, p[0])
		if at < 0 {
			return "", false
		}
		if rest, ok := p.cutPrefix(text[at:]); ok || at == len(text) {
			return rest, ok
		}
		_, size := utf8.DecodeRuneInString(text[at:])
		text = text[at+size:]
	}
}
