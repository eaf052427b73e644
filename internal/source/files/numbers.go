package files

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A convention settles the two things that differ from country to country.
type convention uint8

const (
	pointMonthFirst convention = iota // 1,234.5 and 12/31/2026
	commaDayFirst                     // 1.234,5 and 31/12/2026
)

// marks returns the decimal mark, and the one between thousands.
func (c convention) marks() (point, group string) {
	if c == commaDayFirst {
		return ",", "."
	}
	return ".", ","
}

// numeral is a number cell in Go's spelling, with what it takes to hold it.
type numeral struct {
	text       string
	whole      int  // digits before the point
	scale      int  // digits after it
	floatsOnly bool // it has an exponent, or is NaN or infinite
}

func digits(text string) int {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}

// readNumeral declines whatever would not come back the same from a number, such as 007.
func readNumeral(text string, c convention) (numeral, bool) {
	if c == pointMonthFirst || !strings.Contains(text, ".") {
		if n, ok := plainNumeral(text); ok {
			return n, true
		}
	}
	return plainNumeral(respell(text, c))
}

func plainNumeral(text string) (numeral, bool) {
	const phoneDigits = 8
	n, rest := numeral{text: text}, text
	if rest != "" && (rest[0] == '-' || rest[0] == '+') {
		rest = rest[1:]
	}
	if n.whole = digits(rest); n.whole > 1 && rest[0] == '0' || n.whole >= phoneDigits && n.whole == len(rest) && text[0] == '+' {
		return n, false
	}
	if rest = rest[n.whole:]; rest != "" && rest[0] == '.' {
		n.scale = digits(rest[1:])
		rest = rest[1+n.scale:]
	}
	if rest == "" {
		return n, n.whole+n.scale > 0
	}
	if strings.ContainsAny(rest, "xX_") || len(rest) > len("infinity") {
		return n, false
	}
	f, err := strconv.ParseFloat(text, 64)
	n.floatsOnly = true
	mantissa := text[:len(text)-len(rest)]
	return n, err == nil && (f != 0 || !strings.ContainsAny(mantissa, "123456789"))
}

var groupSpaces = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "’", "'", "−", "-")

// respell takes out the marks between thousands and makes the decimal mark a point. It returns ""
// unless the groups are all of three digits.
func respell(text string, c convention) string {
	point, group := c.marks()
	if utf8.RuneCountInString(text) < len(text) {
		text = groupSpaces.Replace(text)
	}
	whole, fraction, hasPoint := strings.Cut(text, point)
	if at := strings.IndexAny(whole, group+" '"); at >= 0 {
		groups := strings.Split(whole, whole[at:at+1])
		if lead := strings.TrimLeft(groups[0], "-"); lead == "" || len(lead) > 3 || lead[0] == '0' || digits(lead) < len(lead) {
			return ""
		}
		for _, g := range groups[1:] {
			if len(g) != 3 || digits(g) != 3 {
				return ""
			}
		}
		whole = strings.Join(groups, "")
	}
	if hasPoint {
		return whole + "." + fraction
	}
	return whole
}

func (n numeral) negativeZero() bool { return n.text[0] == '-' && strings.Trim(n.text, "-0.") == "" }

func (n numeral) asInt() (int64, bool) {
	if n.scale > 0 || n.floatsOnly {
		return 0, false
	}
	v, err := strconv.ParseInt(n.text, 10, 64)
	return v, err == nil && (v != 0 || n.text[0] != '-')
}

// fitsFloat reports whether a double keeps every digit that was written.
func (n numeral) fitsFloat() bool {
	const alwaysKept = 15
	if n.floatsOnly || n.whole+n.scale <= alwaysKept {
		return true
	}
	f, err := strconv.ParseFloat(n.text, 64)
	if err != nil {
		return false
	}
	written := strings.TrimLeft(n.text, "+-0")
	if n.scale > 0 {
		written = strings.TrimRight(written, "0")
	}
	_, fraction, _ := strings.Cut(written, ".")
	written = strings.TrimSuffix(written, ".")
	return written == strings.TrimLeft(strconv.FormatFloat(f, 'f', len(fraction), 64), "-0") ||
		written == strings.TrimLeft(strconv.FormatFloat(f, 'f', -1, 64), "-0")
}

// unscaled returns the digits of the number times 10^scale, with its sign.
func (n numeral) unscaled(scale int) string {
	return strings.Replace(n.text, ".", "", 1) + strings.Repeat("0", scale-n.scale)
}
