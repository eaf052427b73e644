package workload

import (
	"iter"
	"regexp"
	"strings"
)

var (
	promqlString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`")
	promqlWord   = regexp.MustCompile(`\b(?i:and|or|unless|by|without|on|ignoring|group_left|group_right|offset|bool|atan2)\b`)
	promqlShape  = regexp.MustCompile(`[\w}][({\[]|^\{\s*\w+\s*[=!]|\bby\s*\(|^[a-zA-Z]\w*[_:][\w:]*\b|^up\b`)
	// notPromQL finds prose (two words in a row), YAML and JSON (a colon that ends a word), and CSV.
	notPromQL = regexp.MustCompile(`\w\s+\w|:(\s|$)|"":|^[^({]*,|^[{\[]$|^[\[<]`)
)

// isPromQL reports whether most lines have the shape of PromQL, so that one typo does not hide a file.
func isPromQL(src *source) bool {
	shaped, foreign := 0, 0
	for _, line := range promqlLines(src) {
		bare, _, _ := strings.Cut(promqlString.ReplaceAllString(line, `""`), "#")
		switch {
		case notPromQL.MatchString(promqlWord.ReplaceAllString(bare, "+")):
			foreign++
		case promqlShape.MatchString(bare):
			shaped++
		}
	}
	return shaped > 2*foreign
}

func readPromQL(l *loader, src *source) error {
	ordinal := 0
	for number, line := range promqlLines(src) {
		ordinal++
		l.out.Queries = append(l.out.Queries, src.query(ordinal, number, PromQL, line))
	}
	return nil
}

// promqlLines yields each line that is neither blank nor a comment, with its number.
func promqlLines(src *source) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(src.text) {
			number++
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}
