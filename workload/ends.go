package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// This file expands $__from and $__to, the ends of the time range. They have other values in each
// request, so they become expressions for the request's own start and end.

// rangeEnd matches one of them, with a quote on each side if it has any.
var rangeEnd = regexp.MustCompile(`('?)(?:\$(__from|__to)\b|\$\{(__from|__to)(?::([^}]*))?\}|\[\[(__from|__to)\]\])('?)`)

// endUse is one use of $__from or $__to.
type endUse struct {
	text, name, format string
	open, closing      string // quotes
}

func endUseOf(text string) endUse {
	m := rangeEnd.FindStringSubmatch(text)
	use := endUse{text: strings.Trim(text, "'"), name: cmp.Or(m[2], m[3], m[5]), format: m[4], open: m[1], closing: m[6]}
	switch use.format {
	case "date:seconds", "date:X":
		use.format = "seconds"
	case "", "raw", "date:ms", "date:x":
		use.format = "milliseconds"
	case "date", "date:iso":
		use.format = "iso"
	}
	return use
}

// promqlDateParts are the functions that give what a date's format does.
var promqlDateParts = map[string]string{
	"date:YYYY": "year", "date:M": "month", "date:MM": "month", "date:D": "day_of_month", "date:DD": "day_of_month",
	"date:H": "hour", "date:HH": "hour", "date:m": "minute", "date:mm": "minute",
}

var (
	afterAt    = regexp.MustCompile(`@\s*$`)
	inDuration = regexp.MustCompile(`\[[^\]]*$|\boffset\s*-?\(+[^a-zA-Z)]*$`)
)

// promqlEnds expands them in a part of a query that is outside strings, and follows the text before.
func (s *scope) promqlEnds(before, part string) (string, error) {
	var out strings.Builder
	done := 0
	for _, at := range rangeEnd.FindAllStringIndex(part, -1) {
		out.WriteString(part[done:at[0]])
		value, err := s.promqlEnd(before+out.String(), endUseOf(part[at[0]:at[1]]))
		if err != nil {
			return part, err
		}
		out.WriteString(value)
		done = at[1]
	}
	return out.String() + part[done:], nil
}

func (s *scope) promqlEnd(before string, use endUse) (string, error) {
	// A duration takes only numbers. What is of use there is the difference of the ends, which any pair gives.
	anchor, example := "end()", time.Unix(2e9, 0)
	if use.name == "__from" {
		anchor, example = "start()", example.Add(-s.span)
	}
	instant := "last_over_time(vector(time())[1s:1s] @ " + anchor + ")"
	switch {
	case use.format == "seconds" && afterAt.MatchString(before):
		return anchor, nil
	case use.format == "seconds" && inDuration.MatchString(before):
		return strconv.FormatInt(example.Unix(), 10), nil
	case use.format == "seconds":
		return "scalar(" + instant + ")", nil
	case use.format == "milliseconds" && afterAt.MatchString(before):
		return "", fmt.Errorf("%s is in milliseconds, and @ takes seconds: write ${%s:date:seconds}", use.text, use.name)
	case use.format == "milliseconds" && inDuration.MatchString(before):
		return strconv.FormatInt(example.UnixMilli(), 10), nil
	case use.format == "milliseconds":
		return "scalar(1000 * " + instant + ")", nil
	case promqlDateParts[use.format] != "":
		return "scalar(" + promqlDateParts[use.format] + "(" + instant + "))", nil
	}
	return "", fmt.Errorf("%s is no number, and is not in a string", use.text)
}

// sqlEnds expands them in SQL, where a date is written as a string of its own.
func (s *scope) sqlEnds(text string) (_ string, err error) {
	text = rangeEnd.ReplaceAllStringFunc(text, func(found string) string {
		use := endUseOf(found)
		end, isString := s.ends()[use.name], use.open != "" && use.closing != ""
		if isString {
			use.open, use.closing = "", ""
		}
		switch {
		case use.format == "milliseconds":
			return use.open + "(extract(epoch from " + end + ") * 1000)" + use.closing
		case use.format == "seconds":
			return use.open + "extract(epoch from " + end + ")" + use.closing
		case isString && (use.format == "iso" || strings.HasPrefix(use.format, "date:YYYY-MM-DD") && strings.Contains(use.format, "HH")):
			return end
		case isString && use.format == "date:YYYY-MM-DD":
			return "CAST(" + end + " AS date)"
		}
		err = cmp.Or(err, fmt.Errorf("%s is planned only as a number, or as a whole string that holds a date or a time", use.text))
		return found
	})
	return text, err
}
