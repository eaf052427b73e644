package kernel

import (
	"crypto/md5"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// maxGrownBytes bounds the text that one call may add to one batch. The memory limit is checked between
// operators, which is too late for repeat('x', 2000000000).
const maxGrownBytes = 256 << 20

var errTextTooLong = sqlstate.ProgramLimitExceeded.Errorf("requested length too large: a function may make %d MiB of text for each batch of rows", maxGrownBytes>>20)

// growth is what is left of maxGrownBytes.
type growth float64

func (g *growth) take(count, each int64) error {
	if *g -= growth(max(count, 0)) * growth(max(each, 0)); *g < 0 {
		return errTextTooLong
	}
	return nil
}

// growing is Rows for a function whose result may be far longer than its arguments.
func growing(f func(g *growth, args []*vector.Vector, i int) (string, error)) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		g := growth(maxGrownBytes)
		return Rows(func(args []*vector.Vector, i int) (string, bool, error) {
			s, err := f(&g, args, i)
			return s, true, err
		})(out, args, n)
	}
}

func init() {
	for name, f := range map[string]Func{
		"lower":         Map(func(s string) string { return recased(s, func(byte) bool { return false }) }),
		"upper":         Map(func(s string) string { return recased(s, func(byte) bool { return true }) }),
		"initcap":       Map(func(s string) string { return recased(s, startsWord) }),
		"reverse":       Map(func(s string) string { r := []rune(s); slices.Reverse(r); return string(r) }),
		"md5":           Map(func(s string) string { sum := md5.Sum([]byte(s)); return hex.EncodeToString(sum[:]) }),
		"quote_literal": Map(quoteLiteral),
		"length":        Map(characters),
		"octet_length":  Map(func(s string) int64 { return int64(len(s)) }),
		"ascii":         Map(func(s string) int64 { r, size := utf8.DecodeRuneInString(s); return int64(r) * int64(min(size, 1)) }),
		"chr":           Unary(chr),
		"btrim":         trimming(strings.Trim),
		"ltrim":         trimming(strings.TrimLeft),
		"rtrim":         trimming(strings.TrimRight),
		"left":          Map2(leftOf),
		"right":         Map2(rightOf),
		"strpos":        Map2(strpos),
		"starts_with":   Map2(strings.HasPrefix),
		"translate":     Ternary(translate),
		"split_part":    Ternary(splitPart),
		"substr":        Rows(substr),
		"like_escape":   Binary(likeEscape),
		"textcat":       growing(textcat),
		"replace":       growing(replaceAll),
		"repeat":        growing(repeatText),
		"lpad":          growing(padding(func(s, fill string) string { return fill + s })),
		"rpad":          growing(padding(func(s, fill string) string { return s + fill })),
		"concat_ws":     concatWS,
	} {
		registerSQL(name, Fixed(f))
	}
	registerSQL("to_hex", byArgument(0,
		map[ir.Kind]Builder{ir.Int32: Fixed(Map(func(x int64) string { return strconv.FormatUint(uint64(uint32(x)), 16) }))},
		Fixed(Map(func(x int64) string { return strconv.FormatUint(uint64(x), 16) }))))
}

func isLetter(c byte) bool        { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func startsWord(before byte) bool { return !isLetter(before) && (before < '0' || before > '9') }

// recased changes ASCII letters only, as the C collation does. upper sees the byte before each.
func recased(s string, upper func(before byte) bool) string {
	out, before := []byte(s), byte(0)
	for i, c := range out {
		if isLetter(c) {
			if out[i] = c | 0x20; upper(before) {
				out[i] = c &^ 0x20
			}
		}
		before = c
	}
	return string(out)
}

func quoteLiteral(s string) string {
	quoted := "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(s) + "'"
	if strings.Contains(s, `\`) {
		return "E" + quoted
	}
	return quoted
}

func characters(s string) int64 { return int64(utf8.RuneCountInString(s)) }

// byteOffset returns where the character after the first n starts.
func byteOffset(s string, n int64) int {
	for i := range s {
		if n <= 0 {
			return i
		}
		n--
	}
	return len(s)
}

func chr(code int64) (string, error) {
	if code <= 0 || code > utf8.MaxRune || !utf8.ValidRune(rune(code)) {
		return "", sqlstate.ProgramLimitExceeded.Errorf("requested character not valid for encoding: %d", code)
	}
	return string(rune(code)), nil
}

func trimming(trim func(s, cutset string) string) Func {
	return Rows(func(args []*vector.Vector, i int) (string, bool, error) {
		return trim(At[string](args[0], i), optionalAt(args, 1, i, " ")), true, nil
	})
}

func leftOf(s string, n int64) string {
	if n < 0 {
		n += characters(s)
	}
	return s[:byteOffset(s, n)]
}

func rightOf(s string, n int64) string {
	if n < 0 {
		return s[byteOffset(s, -max(n, -math.MaxInt64)):]
	}
	return s[byteOffset(s, characters(s)-n):]
}

func strpos(s, part string) int64 {
	before, _, found := strings.Cut(s, part)
	if !found {
		return 0
	}
	return characters(before) + 1
}

func substr(args []*vector.Vector, i int) (string, bool, error) {
	const far = 1 << 61 // beyond any text, and safe to add
	s, start, count := At[string](args[0], i), max(-far, min(At[int64](args[1], i), far)), optionalAt(args, 2, i, int64(2*far))
	if count < 0 {
		return "", false, sqlstate.SubstringError.Errorf("negative substring length not allowed")
	}
	s = s[byteOffset(s, start-1):]
	return s[:byteOffset(s, min(count, 2*far)+min(start-1, 0))], true, nil
}

func translate(s, from, to string) (string, error) {
	sources, targets := []rune(from), []rune(to)
	return strings.Map(func(r rune) rune {
		switch i := slices.Index(sources, r); {
		case i < 0:
			return r
		case i < len(targets):
			return targets[i]
		}
		return -1
	}, s), nil
}

func splitPart(s, separator string, n int64) (string, error) {
	if n == 0 {
		return "", sqlstate.InvalidParameterValue.Errorf("field position must not be zero")
	}
	parts := []string{s}
	if separator != "" {
		parts = strings.Split(s, separator)
	}
	if n < 0 {
		n += int64(len(parts)) + 1
	}
	if n < 1 || n > int64(len(parts)) {
		return "", nil
	}
	return parts[n-1], nil
}

// likeEscape respells a LIKE pattern so that its escape is the backslash.
func likeEscape(pattern, escape string) (string, error) {
	if characters(escape) > 1 {
		return "", sqlstate.InvalidEscapeSequence.Errorf("invalid escape string: it must be empty or one character")
	}
	var b strings.Builder
	escaped := false
	for _, r := range pattern {
		switch opens := !escaped && string(r) == escape; {
		case opens:
			b.WriteByte('\\')
			escaped = true
			continue
		case r == '\\' && !escaped:
			b.WriteByte('\\')
		}
		b.WriteRune(r)
		escaped = false
	}
	return b.String(), nil
}

func textcat(g *growth, args []*vector.Vector, i int) (string, error) {
	a, b := At[string](args[0], i), At[string](args[1], i)
	if err := g.take(1, int64(min(len(a), len(b)))); err != nil {
		return "", err
	}
	return a + b, nil
}

func replaceAll(g *growth, args []*vector.Vector, i int) (string, error) {
	s, from, to := At[string](args[0], i), At[string](args[1], i), At[string](args[2], i)
	if from == "" {
		return s, nil
	}
	if err := g.take(int64(strings.Count(s, from)), int64(len(to)-len(from))); err != nil {
		return "", err
	}
	return strings.ReplaceAll(s, from, to), nil
}

func repeatText(g *growth, args []*vector.Vector, i int) (string, error) {
	s, n := At[string](args[0], i), max(At[int64](args[1], i), 0)
	if err := g.take(n, int64(len(s))); err != nil {
		return "", err
	}
	return strings.Repeat(s, int(n)), nil
}

func padding(join func(s, fill string) string) func(*growth, []*vector.Vector, int) (string, error) {
	return func(g *growth, args []*vector.Vector, i int) (string, error) {
		s, n, fill := At[string](args[0], i), max(At[int64](args[1], i), 0), optionalAt(args, 2, i, " ")
		missing := n - characters(s)
		if missing <= 0 || fill == "" {
			return leftOf(s, n), nil
		}
		copies := (missing-1)/characters(fill) + 1
		if err := g.take(copies, int64(len(fill))); err != nil {
			return "", err
		}
		return join(s, leftOf(strings.Repeat(fill, int(copies)), missing)), nil
	}
}

func concatWS(out *vector.Vector, args []*vector.Vector, n int) error {
	var parts []string
	g := growth(maxGrownBytes)
	return RowsWithNulls(func(args []*vector.Vector, i int) (string, bool, error) {
		if args[0].IsNull(i) {
			return "", false, nil
		}
		separator, size := At[string](args[0], i), 0
		parts = parts[:0]
		for _, a := range args[1:] {
			if !a.IsNull(i) {
				parts, size = append(parts, At[string](a, i)), size+len(separator)+len(At[string](a, i))
			}
		}
		if err := g.take(1, int64(size)); err != nil {
			return "", false, err
		}
		return strings.Join(parts, separator), true, nil
	})(out, args, n)
}
