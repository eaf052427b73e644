package files

import (
	"strings"
	"time"
)

const microsPerDay = 24 * 3600 * 1_000_000

// moment is a date or timestamp cell.
type moment struct {
	micros  int64
	hasTime bool
	hasZone bool
}

// cursor reads a cell from left to right.
type cursor struct{ rest string }

// number reads a run of digits and returns its length too. A run too long for a date has length 0.
func (c *cursor) number() (value, length int) {
	if length = digits(c.rest); length > 4 {
		return 0, 0
	}
	for _, d := range []byte(c.rest[:length]) {
		value = value*10 + int(d-'0')
	}
	c.rest = c.rest[length:]
	return value, length
}

// oneOf reads one of the given bytes, or returns 0.
func (c *cursor) oneOf(set string) byte {
	if c.rest == "" || strings.IndexByte(set, c.rest[0]) < 0 {
		return 0
	}
	b := c.rest[0]
	c.rest = c.rest[1:]
	return b
}

func (c *cursor) word(w string) bool {
	if len(c.rest) < len(w) || !strings.EqualFold(c.rest[:len(w)], w) {
		return false
	}
	c.rest = c.rest[len(w):]
	return true
}

func (c *cursor) skip(set string) { c.rest = strings.TrimLeft(c.rest, set) }

// monthName reads an English month, in full or short, or returns 0.
func (c *cursor) monthName() int {
	if digits(c.rest) > 0 {
		return 0
	}
	for m := time.January; m <= time.December; m++ {
		if c.word(m.String()) || m == time.September && c.word("Sept") || c.word(m.String()[:3]) {
			return int(m)
		}
	}
	return 0
}

// date reads a date with a year of four digits: a shorter one leaves the century open.
func (c *cursor) date(order convention) (year, month, day int, ok bool) {
	var length int
	if month = c.monthName(); month > 0 {
		c.skip(" .-")
		day, _ = c.number()
		c.skip(" ,-")
		year, length = c.number()
		return year, month, day, length == 4
	}
	first, firstLength := c.number()
	mark := c.oneOf("-/. ")
	c.skip(" ")
	if month = c.monthName(); month > 0 {
		c.skip(" ,.-/")
		if year, length = c.number(); firstLength == 4 {
			return first, month, year, true
		}
		return year, month, first, length == 4
	}
	second, _ := c.number()
	if mark == 0 || mark == ' ' || c.oneOf("-/.") != mark {
		return 0, 0, 0, false
	}
	third, length := c.number()
	switch {
	case firstLength == 4:
		return first, second, third, length <= 2
	case order == commaDayFirst || mark == '.':
		return third, second, first, length == 4
	}
	return third, first, second, length == 4
}

func (c *cursor) clock() (micros int64, ok bool) {
	hour, length := c.number()
	if length == 0 || c.oneOf(":") == 0 {
		return 0, false
	}
	minute, length := c.number()
	second := 0
	if length == 2 && c.oneOf(":") != 0 {
		second, length = c.number()
	}
	if c.oneOf(".,") != 0 {
		n, nanos := digits(c.rest), int64(0)
		for i := range 9 {
			if nanos *= 10; i < n {
				nanos += int64(c.rest[i] - '0')
			}
		}
		micros, c.rest = nanos/1000, c.rest[n:]
	}
	c.skip(" \u202f")
	if afternoon := c.word("pm"); afternoon || c.word("am") {
		if hour < 1 || hour > 12 {
			return 0, false
		}
		if hour %= 12; afternoon {
			hour += 12
		}
	}
	return micros + int64(hour*3600+minute*60+second)*1e6, length == 2 && hour < 24 && minute < 60 && second < 60
}

// zone reads an offset from UTC. Names such as CST are declined: they mean several things.
func (c *cursor) zone() (micros int64, found bool) {
	c.skip(" ")
	found = c.word("Z") || c.word("UTC") || c.word("GMT")
	before := *c
	sign := c.oneOf("+-")
	if sign == 0 {
		return 0, found
	}
	hours, length := c.number()
	minutes := 0
	if length == 4 {
		hours, minutes = hours/100, hours%100
	} else if c.oneOf(":") != 0 {
		minutes, length = c.number()
	}
	if length == 0 || hours > 15 || minutes > 59 {
		*c = before
		return 0, false
	}
	c.word(" UTC")
	if micros = int64(hours*60+minutes) * 60e6; sign == '-' {
		micros = -micros
	}
	return micros, true
}

func readMoment(text string, order convention) (m moment, ok bool) {
	c := cursor{text}
	year, month, day, ok := c.date(order)
	if !ok || year < 1 || month < 1 || month > 12 || day < 1 {
		return m, false
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if day > 28 && (day > 31 || midnight.Day() != day) {
		return m, false
	}
	if m.micros = midnight.UnixMicro(); c.rest == "" {
		return m, true
	}
	c.skip("Tt ,:") // a web server's log has 14/Mar/2026:13:05:09
	clock, ok := c.clock()
	offset, hasZone := c.zone()
	return moment{micros: m.micros + clock - offset, hasTime: true, hasZone: hasZone}, ok && c.rest == ""
}
