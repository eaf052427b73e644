package batch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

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

// earlierFolder takes an earlier run's answer to a query that has now failed, where it cannot pass for this run's.
const earlierFolder = "earlier"

func setAside(dir, name string) error {
	path := filepath.Join(dir, name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(dir, earlierFolder), 0o755); err != nil {
		return err
	}
	return os.Rename(path, filepath.Join(dir, earlierFolder, name))
}
