package kernel

import (
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

func init() {
	registerSQL("regexp_like", matching(func(re *regexp.Regexp, s string) (bool, bool) { return re.MatchString(s), true }))
	registerSQL("regexp_count", matching(func(re *regexp.Regexp, s string) (int64, bool) {
		return int64(len(allMatches(re, s))), true
	}))
	registerSQL("regexp_substr", matching(func(re *regexp.Regexp, s string) (string, bool) { return group(s, re.FindStringIndex(s), 0) }))
	registerSQL("regexp_group", matching(func(re *regexp.Regexp, s string) (string, bool) {
		return group(s, re.FindStringSubmatchIndex(s), min(1, re.NumSubexp()))
	}))
	registerSQL("regexp_match", matching(matchedGroups))
	registerSQL("regexp_split_to_array", matching(splitAtMatches))
	registerSQL("regexp_replace", buildRegexpReplace)
	registerSQL("similar_to_escape", Fixed(Rows(func(args []*vector.Vector, i int) (string, bool, error) {
		pattern, err := pgtext.SimilarToRegexp(At[string](args[0], i), optionalAt(args, 1, i, `\`))
		return pattern, true, err
	})))
}

func regexpCompiler() func(patternAndFlags [2]string) (*regexp.Regexp, error) {
	return remembering(func(key [2]string) (*regexp.Regexp, error) { return pgtext.CompileRegexp(key[0], key[1]) })
}

// matching builds a function of (text, pattern) or (text, pattern, flags).
func matching[R vector.Element](f func(re *regexp.Regexp, s string) (result R, ok bool)) Builder {
	return func(*ir.Call) (Func, error) {
		compile := regexpCompiler()
		return Rows(func(args []*vector.Vector, i int) (result R, ok bool, err error) {
			re, err := compile([2]string{At[string](args[1], i), optionalAt(args, 2, i, "")})
			if err == nil {
				result, ok = f(re, At[string](args[0], i))
			}
			return result, ok, err
		}), nil
	}
}

func group(s string, match []int, n int) (string, bool) {
	if 2*n >= len(match) || match[2*n] < 0 {
		return "", false
	}
	return s[match[2*n]:match[2*n+1]], true
}

// matchedGroups returns the first match's groups as an array, or the match if the pattern has none.
func matchedGroups(re *regexp.Regexp, s string) (string, bool) {
	match := re.FindStringSubmatchIndex(s)
	var items []*string
	for n := min(1, re.NumSubexp()); n <= re.NumSubexp(); n++ {
		var item *string
		if text, ok := group(s, match, n); ok {
			item = &text
		}
		items = append(items, item)
	}
	return pgtext.FormatTextArray(items), match != nil
}

// splitAtMatches passes over an empty match at either end of the text.
func splitAtMatches(re *regexp.Regexp, s string) (string, bool) {
	var parts []string
	done := 0
	for _, m := range re.FindAllStringIndex(s, -1) {
		if m[0] < len(s) && m[1] > 0 {
			parts = append(parts, s[done:m[0]])
			done = m[1]
		}
	}
	return textArray(append(parts, s[done:])), true
}

// allMatches adds to Go's matches the empty one right after a longer one, which PostgreSQL counts.
func allMatches(re *regexp.Regexp, s string) [][]int {
	var all [][]int
	found, empty := re.FindAllStringSubmatchIndex(s, -1), re.FindStringSubmatchIndex("")
	// An anchored pattern that matches the empty text need not match it everywhere.
	anywhere := empty != nil && len(re.FindAllStringIndex("\x00\x00", -1)) == 3
	for i, m := range found {
		all = append(all, m)
		touchesNext := i+1 < len(found) && found[i+1][0] == m[1]
		atEnd := empty != nil && m[1] == len(s) && !strings.ContainsAny(strings.ReplaceAll(re.String(), "[^", ""), "^")
		if m[1] > m[0] && !touchesNext && (anywhere || atEnd) {
			all = append(all, []int{m[1], m[1]})
		}
	}
	return all
}

func buildRegexpReplace(*ir.Call) (Func, error) {
	compile := regexpCompiler()
	return growing(func(g *growth, args []*vector.Vector, i int) (string, error) {
		s, replacement, flags := At[string](args[0], i), At[string](args[2], i), optionalAt(args, 3, i, "")
		re, err := compile([2]string{At[string](args[1], i), flags})
		if err != nil {
			return "", err
		}
		matches := re.FindAllStringSubmatchIndex(s, 1)
		if strings.Contains(flags, "g") {
			matches = allMatches(re, s)
		}
		var b strings.Builder
		done := 0
		for _, m := range matches {
			if err := g.take(1, int64(len(replacement)+strings.Count(replacement, `\`)*(m[1]-m[0]))); err != nil {
				return "", err
			}
			b.WriteString(s[done:m[0]])
			expandReplacement(&b, replacement, s, m)
			done = m[1]
		}
		return b.String() + s[done:], nil
	}), nil
}

// expandReplacement writes a replacement with \1 to \9 and \& filled in.
func expandReplacement(b *strings.Builder, replacement, s string, match []int) {
	for i := 0; i < len(replacement); i++ {
		n := -1
		if replacement[i] == '\\' && i+1 < len(replacement) {
			if n = strings.IndexByte("&123456789", replacement[i+1]); n >= 0 || replacement[i+1] == '\\' {
				i++
			}
		}
		if n < 0 {
			b.WriteByte(replacement[i])
			continue
		}
		text, _ := group(s, match, n)
		b.WriteString(text)
	}
}
