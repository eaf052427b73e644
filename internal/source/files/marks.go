package files

import (
	"net/netip"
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
)

func (m marks) has(some marks) bool { return m&some != 0 }

// marksOf describes a cell that reads as the numeral n under a convention.
func marksOf(text string, n numeral, c convention) (m marks) {
	if n.text[0] == '-' || n.floatsOnly {
		m = noList
	}
	if n.text == text {
		if n.scale > 0 {
			m |= noList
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
	if _, err := netip.ParseAddr(strings.NewReplacer(".00", ".", ".0", ".").Replace(text)); mark != '.' || err != nil {
		m |= noAddress
	}
	return m | grouped
}

func bareMarks(n numeral) marks {
	if n.whole > 3 {
		return longBare
	}
	return shortBare
}

// doubtful reports whether a column's cells could as well be something else than numbers under a
// convention. usual says that other columns have numbers under it.
func (e *evidence) doubtful(c convention, usual bool) bool {
	const portDigits = 3
	m := e.number[c].marks
	switch {
	case m.has(onlyNumber):
		return false
	case m.has(grouped):
		return !m.has(noAddress) || m.has(longBare) || m.has(byDots) && e.commaSeparated || !m.has(noList) && m.has(shortBare|bySpaces)
	case m.has(decimalComma) && !m.has(noList) && !usual:
		return e.commaSeparated || !e.semicolons && e.number[c].scale >= portDigits
	}
	return false
}
