package pgtext

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/sqlstate"
)

var pictureSyntax = regexp.MustCompile(`^(FM)?(S)?([09][09,G]*)?(?:([.D])([09]*))?([ %]*)$`)

// FormatPicture is to_char for a decimal, with the pictures made of FM, S, 9, 0, G, D, comma and point.
func FormatPicture(unscaled *big.Int, scale int, picture string) (string, error) {
	m := pictureSyntax.FindStringSubmatch(strings.ToUpper(picture))
	if m == nil || m[3]+m[5] == "" {
		return "", sqlstate.FeatureNotSupported.Errorf("the number format %.200q is not supported: use FM, S, 9, 0, G, D, comma and point", picture)
	}
	unpadded, wholePicture, fractionPicture := m[1] != "", m[3], m[5]
	rounded := Rescale(unscaled, scale, len(fractionPicture))
	whole, fraction, _ := strings.Cut(FormatDecimal(new(big.Int).Abs(rounded), len(fractionPicture)), ".")
	if whole == "0" && fractionPicture != "" {
		whole = ""
	}
	places := strings.NewReplacer(",", "", "G", "").Replace(wholePicture)
	if first := strings.IndexByte(places, '0'); first >= 0 {
		whole = strings.Repeat("0", max(0, len(places)-first-len(whole))) + whole
	}
	if len(whole) > len(places) {
		whole, fraction = strings.Repeat("#", len(places)), strings.Repeat("#", len(fraction))
	}
	text := ""
	for i := len(wholePicture) - 1; whole != ""; i-- {
		if c := wholePicture[i]; c == ',' || c == 'G' {
			text = "," + text
		} else {
			text, whole = whole[len(whole)-1:]+text, whole[:len(whole)-1]
		}
	}
	if unpadded {
		fraction = fraction[:max(len(strings.TrimRight(fraction, "0")), strings.LastIndexByte(fractionPicture, '0')+1)]
		if text == "" && rounded.Sign() == 0 && fraction == "" {
			text = "0"
		}
	}
	if rounded.Sign() < 0 {
		text = "-" + text
	} else if m[2] != "" {
		text = "+" + text
	}
	if !unpadded {
		text = strings.Repeat(" ", len(wholePicture)+1-len(text)) + text
	}
	if m[4] != "" {
		text += "." + fraction
	}
	return text + m[6], nil
}
