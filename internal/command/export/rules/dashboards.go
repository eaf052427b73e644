package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/workload"
)

// dashboards returns each JSON file that has rewritten panels, with those in place of the originals and nothing else changed.
func dashboards(files fs.FS, all []rewritten, queries map[string]workload.Query) (written []export.File, omitted []export.Omission) {
	var names []string
	replacements := map[string]map[string]string{} // by file, then by the original
	for _, r := range all {
		q := queries[r.name]
		switch {
		case !q.IsPanel():
		case hasFrozenChoice(q.Text):
			omitted = append(omitted, export.Omission{Kind: "panel", Name: r.name, Reason: "a variable outside its matchers would stop working"})
		case replacements[q.File] == nil:
			names = append(names, q.File)
			replacements[q.File] = map[string]string{r.original: r.text}
		case replacements[q.File][r.original] == "":
			replacements[q.File][r.original] = r.text
		}
	}
	for _, name := range names {
		data, err := fs.ReadFile(files, name)
		if err == nil {
			data, err = replaceExprs(data, replacements[name])
		}
		if err != nil {
			omitted = append(omitted, export.Omission{Kind: "dashboard", Name: name, Reason: "only a JSON file of its own can be rewritten: " + err.Error()})
			continue
		}
		own := path.Base(name)
		for slices.ContainsFunc(written, func(f export.File) bool { return strings.EqualFold(f.Name, own) }) {
			own = "_" + own
		}
		written = append(written, export.File{Name: own, Data: data})
	}
	return written, omitted
}

var (
	followsStep = regexp.MustCompile(`\$\{?__(rate_)?interval\b\}?`)
	variable    = regexp.MustCompile(`\$\{?[A-Za-z_]|\[\[\w`)
)

// hasFrozenChoice reports whether a rule would fix something that a viewer chooses. A window that only follows the step is no such thing.
func hasFrozenChoice(text string) bool {
	outside := mapValues(text, func(string) string { return `""` })
	return variable.MatchString(followsStep.ReplaceAllString(outside, ""))
}

// replaceExprs replaces the values of the key "expr" in a JSON text.
func replaceExprs(data []byte, replacements map[string]string) ([]byte, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	decoder := json.NewDecoder(bytes.NewReader(data))
	copied, before := 0, ""
	for {
		from := int(decoder.InputOffset())
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, errors.New("it is not JSON")
		}
		text, _ := token.(string)
		if replacement := replacements[strings.TrimSpace(text)]; before == "expr" && replacement != "" {
			out.Write(data[copied : from+bytes.IndexByte(data[from:], '"')])
			if err := encoder.Encode(replacement); err != nil {
				return nil, err
			}
			out.Truncate(out.Len() - 1) // the encoder's line end
			copied = int(decoder.InputOffset())
		}
		before = text
	}
	if copied == 0 {
		return nil, errors.New("its panels are within a text")
	}
	return append(out.Bytes(), data[copied:]...), nil
}
