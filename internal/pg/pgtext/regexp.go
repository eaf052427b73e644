package pgtext

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// CompileRegexp compiles one of PostgreSQL's regular expressions, with flags as regexp_replace takes
// them. It refuses what cannot be matched in linear time: back references and lookaround.
func CompileRegexp(pattern, flags string) (*regexp.Regexp, error) {
	mode := "s"
	for _, flag := range flags {
		switch flag {
		case 'i':
			mode += "i"
		case 'c', 's':
			mode = strings.NewReplacer(map[rune]string{'c': "i", 's': "m"}[flag], "").Replace(mode)
		case 'n', 'm':
			mode += "m"
		case 'q':
			pattern = regexp.QuoteMeta(pattern)
		case 'g':
		default:
			return nil, sqlstate.InvalidParameterValue.Errorf("unsupported regular expression option: %q", string(flag))
		}
	}
	if strings.Contains(mode, "m") {
		mode = mode[1:]
	}
	translated, lazy, err := translateRegexp(pattern)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile("(?" + mode + ")" + translated)
	if fault := (*syntax.Error)(nil); errors.As(err, &fault) {
		return nil, sqlstate.InvalidRegularExpression.Errorf("invalid regular expression %.200q: %s", pattern, fault.Code)
	}
	if err == nil && !lazy {
		re.Longest()
	}
	return re, err
}

var (
	regexpEscapes = map[byte]string{'y': `\b`, 'Y': `\B`, 'Z': `\z`, 'b': `\x08`, 'B': `\\`, 'e': `\x1b`, 's': `[[:space:]]`, 'S': `[^[:space:]]`}
	lookaround    = regexp.MustCompile(`^\(\?<?[=!]`)
	posixClass    = regexp.MustCompile(`^\[:\w+:\]`)
)

// translateRegexp respells a pattern for Go, and says whether it has a lazy quantifier.
func translateRegexp(pattern string) (translated string, lazy bool, err error) {
	var b strings.Builder
	classStart := -1
	for i := 0; i < len(pattern); i++ {
		c, rest := pattern[i], pattern[i:]
		switch {
		case c == '\\' && len(rest) > 1:
			i++
			switch escape := rest[1]; {
			case strings.IndexByte("123456789mM", escape) >= 0:
				return "", false, sqlstate.FeatureNotSupported.Errorf("the regular expression escape %s is not supported", rest[:2])
			case strings.IndexByte("pPQEzC", escape) >= 0:
				return "", false, sqlstate.InvalidRegularExpression.Errorf("invalid regular expression: invalid escape %s", rest[:2])
			case escape == 'u' && len(rest) >= 6:
				b.WriteString(`\x{` + rest[2:6] + `}`)
				i += 4
			case regexpEscapes[escape] != "" && (classStart < 0 || escape|0x20 != 's'):
				b.WriteString(regexpEscapes[escape])
			default:
				b.WriteString(rest[:2])
			}
			continue
		case classStart >= 0 && posixClass.MatchString(rest):
			class := posixClass.FindString(rest)
			b.WriteString(class)
			i += len(class) - 1
			continue
		case classStart >= 0:
			if opening := pattern[classStart:i]; c == ']' && opening != "[" && opening != "[^" {
				classStart = -1
			}
		case c == '[':
			classStart = i
		case c == '(' && lookaround.MatchString(rest):
			return "", false, sqlstate.FeatureNotSupported.Errorf("lookahead and lookbehind in regular expressions are not supported")
		case strings.IndexByte("*+?}", c) >= 0 && strings.HasPrefix(rest[1:], "?"):
			lazy = true
		}
		b.WriteByte(c)
	}
	return b.String(), lazy, nil
}

// SimilarToRegexp turns a pattern of SIMILAR TO into a regular expression.
func SimilarToRegexp(pattern, escape string) (string, error) {
	if len([]rune(escape)) > 1 {
		return "", sqlstate.InvalidEscapeSequence.Errorf("invalid escape string: it must be empty or one character")
	}
	var b strings.Builder
	escaped, inClass := false, false
	for _, r := range pattern {
		piece := string(r)
		switch {
		case escaped:
			piece, escaped = `\`+piece, false
		case piece == escape:
			piece, escaped = "", true
		case r == '\\':
			piece = `\\`
		case inClass || r == '[':
			inClass = r != ']'
		case r == '%':
			piece = ".*"
		case r == '_':
			piece = "."
		case r == '(':
			piece = "(?:"
		case r == '.' || r == '^' || r == '$':
			piece = `\` + piece
		}
		b.WriteString(piece)
	}
	return "^(?:" + b.String() + ")$", nil
}
