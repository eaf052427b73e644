package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// expand lists the files that a file name, a folder or a glob stands for, in name order.
func expand(pattern string) ([]string, error) {
	roots := []string{pattern}
	if _, err := os.Stat(pattern); err != nil {
		if !strings.ContainsAny(pattern, "*?[") {
			return nil, err
		}
		if roots, err = glob(pattern); err != nil {
			return nil, err
		}
		if !hidden(pattern) {
			roots = slices.DeleteFunc(roots, hidden)
		}
	}
	var paths []string
	for _, root := range roots {
		found, err := filesUnder(root)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	if len(paths) == 0 {
		return nil, errors.New("no data file is there")
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// glob is filepath.Glob, where ** also stands for any depth of folders.
func glob(pattern string) ([]string, error) {
	before, after, deep := strings.Cut(filepath.ToSlash(pattern), "**/")
	if !deep {
		return filepath.Glob(pattern)
	}
	var matches []string
	for prefix := before; ; prefix += "*/" {
		found, err := filepath.Glob(prefix + after)
		if err != nil {
			return nil, err
		}
		matches = append(matches, found...)
		if deeper, err := filepath.Glob(prefix + "*"); err != nil || len(deeper) == 0 {
			return matches, err
		}
	}
}

// hidden tells the markers and temporary files that writers leave beside their data.
func hidden(path string) bool {
	name := filepath.Base(path)
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") || strings.HasPrefix(name, "~$")
}

func documentation(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.HasPrefix(name, "readme") || strings.HasSuffix(name, ".md")
}

func filesUnder(root string) ([]string, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	var paths []string
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir() && hidden(path):
			return fs.SkipDir
		case !entry.IsDir() && !hidden(path) && !documentation(path):
			paths = append(paths, filepath.Join(root, path))
		}
		return nil
	})
	return paths, err
}
