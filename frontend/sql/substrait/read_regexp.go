package substrait

import (
	"regexp"
	"strings"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// The standard's regular expressions are ICU's, and ours are PostgreSQL's. Only what means the same in both is read.
var (
	patternPiece = regexp.MustCompile(`(?s)\\.|\[\^?(?:\\.|[^\]])*\]|[*+?}][?+]|\(\?|.`)
	// unlikePiece matches an escape of a letter, a nested class, a choice, and a quantifier or group with a modifier.
	unlikePiece = regexp.MustCompile(`^\\[[:alnum:]]|^\[.*(\\[[:alnum:]]|\[|&&|--)|^\|$|^[*+?}(][?+]$`)
	// icuPieces spells out what ICU counts as a line's end, a space and so on.
	icuPieces = map[string]string{
		".":  "[^\n\v\f\r\u0085\u2028\u2029]",
		`\s`: "[" + icuSpaces + "]",
		`\S`: "[^" + icuSpaces + "]",
	}
	groupReference = regexp.MustCompile(`\$(\d)`)
)

const icuSpaces = "\t\n\v\f\r \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"

// regexpReplace replaces every match, where SQL's replaces the first. It may take a position and an occurrence.
func regexpReplace(args []ir.Expr, _ call) ir.Expr {
	flags := "g"
	if len(args) > 3 {
		position, _ := ir.ConstOf(args[3])
		occurrence, constant := ir.ConstOf(args[len(args)-1])
		if len(args) != 5 || position.Int != 1 || !constant || occurrence.Null || occurrence.Int < 0 || occurrence.Int > 1 {
			unsupported("regexp_replace of other matches than the first or all")
		}
		if occurrence.Int == 1 {
			flags = ""
		}
	}
	pattern, constantPattern := ir.ConstOf(args[1])
	replacement, constantReplacement := ir.ConstOf(args[2])
	switch {
	case !constantPattern || !constantReplacement:
		unsupported("regexp_replace with a pattern or a replacement that is not a constant")
	case pattern.Null || replacement.Null:
		return ir.NewConst(ir.NullValue(ir.Text.Type()))
	case strings.Contains(replacement.Text, `\`):
		unsupported("a backslash in the replacement of regexp_replace")
	}
	references := groupReference.ReplaceAllString(strings.ReplaceAll(replacement.Text, "$0", `\&`), `\$1`)
	return sqlCall("regexp_replace", args[0], typing.Text(fromICU(pattern.Text)), typing.Text(references), typing.Text(flags))
}

func fromICU(pattern string) string {
	return patternPiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		if icuPieces[piece] != "" {
			return icuPieces[piece]
		}
		if unlikePiece.MatchString(piece) {
			unsupported("%s in a regular expression", piece)
		}
		return piece
	})
}
