package files

import (
	"net/netip"
	"regexp"
	"strings"
)

// marks is what the cells of a column show about the commas, dots and spaces between their digits.
// Those also part the items of a list (80,443), an address (172.217.169.110) or a phone number.
type marks uint16

const (
	grouped      marks = 1 << iota // a cell has marks between thousands
	byDots                         // and they are dots
	bySpaces                       // or plain spaces
	noAddress                      // and it is not an IP address
	shortBare                      // a cell is too short to have such marks
	longBare                       // a cell is long enough, and has none
	decimalComma                   // a cell has one
	noList                         // a cell is not what a list of whole numbers would be
	onlyNumber                     // a cell, such as 1,234.5, has marks that only a number has
	endsInZero                     // the fraction of a cell does, as in 1.10
	hexLike                        // a cell, such as 12e3, is not how a program writes an exponent
)

func (m marks) has(some marks) bool { return m&some != 0 }

// marksOf describes a cell that reads as the numeral n under a convention.
func marksOf(text string, n numeral, c convention) (m marks) {
	if n.text[0] == '-' || n.floatsOnly {
		m = noList
	}
	if n.floatsOnly && n.whole > 1 && !strings.ContainsAny(text, ".,+-") {
		m |= hexLike
	}
	if n.text == text {
		if n.scale > 0 {
			m |= noList
		}
		if n.scale > 1 && strings.HasSuffix(text, "0") {
			m |= endsInZero
		}
		return m | bareMarks(n)
	}
	point, _ := c.marks()
	whole, fraction, hasPoint := strings.Cut(strings.TrimLeft(text, "+-−"), point)
	if digits(whole) == len(whole) {
		if hasPoint && c == commaDayFirst {
			m |= decimalComma
		}
		if whole == "" || whole == "0" || strings.HasPrefix(fraction, "0") {
			m |= noList
		}
		return m | bareMarks(n)
	}
	lead := digits(whole)
	mark := whole[lead]
	switch {
	case hasPoint || !strings.ContainsRune(",. ", rune(mark)):
		m |= onlyNumber
	case mark == '.':
		m |= byDots | noList
	case lead == 1 || strings.Contains(whole, string(mark)+"0"):
		m |= noList
	case mark == ' ':
		m |= bySpaces
	}
	if mark != '.' || !isAddress(text) {
		m |= noAddress
	}
	return m | grouped
}

var unpadOctets = strings.NewReplacer(".00", ".", ".0", ".")

func isAddress(text string) bool {
	if strings.Count(text, ".") != 3 {
		return false
	}
	_, err := netip.ParseAddr(unpadOctets.Replace(text))
	return err == nil
}

func bareMarks(n numeral) marks {
	if n.whole > 3 {
		return longBare
	}
	return shortBare
}

var (
	listName    = regexp.MustCompile(`(?i)(^|[^a-z])(ports?|ids|codes|list)$`)
	versionName = regexp.MustCompile(`(?i)(version|(^|[^a-z])(ver|release))$`)
)

// doubtful reports whether a column's cells could as well be something else than numbers under a
// convention. usual says that other columns have numbers under it.
func (e *evidence) doubtful(name string, c convention, usual bool) bool {
	const portDigits = 3
	m := e.number[c].marks
	switch {
	case e.fromJSON, m.has(onlyNumber):
		return false
	case m.has(hexLike), m.has(grouped|decimalComma) && listName.MatchString(name):
		return true
	case m.has(endsInZero) && versionName.MatchString(name): // 1.10 is not 1.1
		return true
	case m.has(grouped):
		return !m.has(noAddress) || m.has(longBare) || m.has(byDots) && e.commaSeparated || !m.has(noList) && m.has(shortBare|bySpaces)
	case m.has(decimalComma) && !m.has(noList) && !usual:
		return e.commaSeparated || !e.semicolons && e.number[c].scale >= portDigits
	}
	return false
}
