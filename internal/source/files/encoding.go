package files

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText turns bytes into UTF-8: by their byte-order mark, or else from the named encoding, if there is one.
func decodeText(r io.Reader, name string) (io.Reader, error) {
	var unmarked transform.Transformer = transform.Nop
	if name != "" {
		encoding, err := htmlindex.Get(name)
		if err != nil {
			return nil, fmt.Errorf("%q is not the name of an encoding", name)
		}
		unmarked = encoding.NewDecoder()
	}
	return transform.NewReader(bufio.NewReaderSize(r, 1<<16), unicode.BOMOverride(unmarked)), nil
}

// checkText fails at the first byte that the encoding does not have. A decoder leaves U+FFFD in its place.
func (in *input) checkText(c *chunk) error {
	const advice = "save the file as UTF-8, or give its encoding where the workload file declares the table, such as encoding: "
	named := in.encoding != ""
	if utf8.ValidString(c.text) && !strings.Contains(c.text, "\x00") && (!named || !strings.Contains(c.text, "\uFFFD")) {
		return nil
	}
	for at, r := range c.text {
		var err error
		switch {
		case r == 0:
			err = fmt.Errorf("the byte 0x00 is not text: %sutf-16le", advice)
		case r != utf8.RuneError:
		case named:
			err = fmt.Errorf("a byte is not %s, which is given as the encoding", in.encoding)
		case !strings.HasPrefix(c.text[at:], "\uFFFD"):
			err = fmt.Errorf("the byte 0x%X is not UTF-8: %swindows-1252", c.text[at], advice)
		}
		if err != nil {
			return &Error{Path: in.path, Line: c.line + strings.Count(c.text[:at], "\n"), Err: err}
		}
	}
	return nil
}
