package grafanasim

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// extractOptions keeps the texts that a variable's regular expression matches, each once. If it has
// a group named "value", or else any group, the option is what that captured.
func extractOptions(texts []string, pattern string) ([]string, error) {
	matcher, err := compileOptionPattern(pattern)
	if err != nil {
		return nil, err
	}
	group := max(matcher.SubexpIndex("value"), 1)
	var options []string
	seen := map[string]bool{}
	for _, option := range texts {
		captured := matcher.FindStringSubmatch(option)
		if captured == nil {
			continue
		}
		if group < len(captured) {
			option = captured[group]
		}
		if !seen[option] {
			seen[option] = true
			options = append(options, option)
		}
	}
	return options, nil
}

var slashedPattern = regexp.MustCompile(`^/(.*)/([a-z]*)$`)

// compileOptionPattern reads /pattern/flags. A pattern without the slashes must match a whole text.
func compileOptionPattern(pattern string) (*regexp.Regexp, error) {
	parts := slashedPattern.FindStringSubmatch(pattern)
	switch {
	case pattern == "":
		return regexp.Compile("")
	case parts == nil:
		return regexp.Compile("^" + pattern + "$")
	case strings.Contains(parts[2], "i"):
		return regexp.Compile("(?i)" + parts[1])
	}
	return regexp.Compile(parts[1])
}

// listedOptions reads the options of a custom or interval variable: "a, b" or "text : a, text : b".
func listedOptions(list string) []string {
	const escapedComma = "\x00"
	var options []string
	for option := range strings.SplitSeq(strings.ReplaceAll(list, `\,`, escapedComma), ",") {
		if _, value, named := strings.Cut(option, " : "); named {
			option = value
		}
		options = append(options, strings.ReplaceAll(strings.TrimSpace(option), escapedComma, ","))
	}
	return options
}

// sortOrder is one of sortOrders.
type sortOrder string

// sortOrders are the v2 schema's names, at the classic schema's numbers.
var sortOrders = []sortOrder{
	"disabled", "alphabeticalAsc", "alphabeticalDesc", "numericalAsc", "numericalDesc",
	"alphabeticalCaseInsensitiveAsc", "alphabeticalCaseInsensitiveDesc", "naturalAsc", "naturalDesc",
}

func (o *sortOrder) UnmarshalJSON(text []byte) error {
	*o = sortOrder(strings.Trim(string(text), `"`))
	number, err := strconv.Atoi(string(*o))
	if err == nil && number >= 0 && number < len(sortOrders) {
		*o = sortOrders[number]
	}
	return nil
}

var digits = regexp.MustCompile(`\d+`)

// padNumbers makes the numbers in a text equally long, so that they sort by value.
func padNumbers(text string) string {
	const width = 20
	return digits.ReplaceAllStringFunc(text, func(number string) string {
		return strings.Repeat("0", max(width-len(number), 0)) + number
	})
}

// key returns what an option is sorted by.
func (o sortOrder) key(option string) string {
	switch strings.TrimSuffix(strings.TrimSuffix(string(o), "Asc"), "Desc") {
	case "alphabetical":
		return option
	case "alphabeticalCaseInsensitive":
		return strings.ToLower(option)
	case "numerical":
		return padNumbers(digits.FindString(option))
	case "natural":
		return padNumbers(strings.ToLower(option))
	}
	return ""
}

func (o sortOrder) sort(options []string) {
	slices.SortStableFunc(options, func(a, b string) int { return cmp.Compare(o.key(a), o.key(b)) })
	if strings.HasSuffix(string(o), "Desc") {
		slices.Reverse(options)
	}
}
