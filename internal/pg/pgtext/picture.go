package pgtext

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

var pictureSyntax = regexp.MustCompile(`^(FM)?(S)?([09][09,G]*)?(?:([.D])([09]*))?([ %]*)$`)

// FormatPicture is to_char for a decimal, with the pictures made of FM, S, 9, 0, G, D, comma and point.
func FormatPicture(unscaled *big.Int, scale int, picture string) (string, error) {
	return formatPicture(picture, func(places int) (*big.Int, int, bool) {
		rounded := Rescale(unscaled, scale, places)
		return rounded, places, rounded.Sign() < 0
	})
}

// FormatFloatPicture is to_char for a double. It rounds the binary value, shows no place past the 15th
// digit, and keeps the sign of what rounds to zero.
func FormatFloatPicture(x float64, picture string) (string, error) {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return "", sqlstate.FeatureNotSupported.Errorf("to_char of %v is not supported", x)
	}
	return formatPicture(picture, func(places int) (*big.Int, int, bool) {
		places = max(0, min(places, 15-len(strconv.FormatFloat(math.Abs(x), 'f', 0, 64))))
		rounded, _ := new(big.Int).SetString(strings.Replace(strconv.FormatFloat(x, 'f', places, 64), ".", "", 1), 10)
		return rounded, places, math.Signbit(x)
	})
}

func formatPicture(picture string, round func(places int) (unscaled *big.Int, kept int, negative bool)) (string, error) {
	m := pictureSyntax.FindStringSubmatch(strings.ToUpper(picture))
	if m == nil || m[3]+m[5] == "" {
		return "", sqlstate.FeatureNotSupported.Errorf("the number format %.200q is not supported: use FM, S, 9, 0, G, D, comma and point", picture)
	}
	unpadded, wholePicture, fractionPicture := m[1] != "", m[3], m[5]
	rounded, kept, negative := round(len(fractionPicture))
	if kept == 0 && fractionPicture != "" {
		m[4] = ""
	}
	fractionPicture = fractionPicture[:kept]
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
	if negative {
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
