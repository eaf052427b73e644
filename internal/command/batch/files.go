package batch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

// reserved matches the names that Windows takes for devices, whatever their extension.
var reserved = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)

// safeName returns a name that stays inside its folder on any file system, changed only if it must be.
func safeName(name string) string {
	const longest = 200
	name = strings.Map(func(r rune) rune {
		if strings.ContainsRune(`/\:*?"<>|`, r) || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, name)
	if name = strings.ToValidUTF8(name[:min(len(name), longest)], ""); name == "" || name[0] == '.' || reserved.MatchString(name) {
		return "_" + name
	}
	return name
}

// fileNames gives each query a file of its own, even where case does not count. A query whose name
// is safe as it stands gets that name before any other can.
func fileNames(queries []workload.Query) []string {
	files, taken := make([]string, len(queries)), map[string]bool{}
	for _, unchangedOnly := range []bool{true, false} {
		for i, q := range queries {
			stem := safeName(q.Name)
			name := stem
			for n := 2; taken[strings.ToLower(name)]; n++ {
				name = fmt.Sprint(stem, "-", n)
			}
			if files[i] == "" && (name == q.Name || !unchangedOnly) {
				files[i], taken[strings.ToLower(name)] = name+".csv", true
			}
		}
	}
	return files
}

// planName is the file that lists a run's answers.
const planName = "plan.json"

// removeAnswer removes a file, if it is there, so that an earlier run's answer cannot pass for this run's.
func removeAnswer(dir, name string) error {
	if err := os.Remove(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// removeOthers removes the answers that the last run into a folder wrote, but for some. Any other file stays.
func removeOthers(dir string, kept []string) error {
	data, err := os.ReadFile(filepath.Join(dir, planName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	earlier, err := planfile.Parse(data)
	if err != nil {
		return nil //nolint:nilerr // no run wrote it, so it lists no answers
	}
	for _, q := range earlier.Queries {
		if !slices.Contains(kept, q.Output) && strings.HasSuffix(q.Output, ".csv") && q.Output == filepath.Base(q.Output) {
			err = errors.Join(err, removeAnswer(dir, q.Output))
		}
	}
	return err
}
