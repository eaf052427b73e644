package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// expand lists the files that a file name, a folder or a glob stands for, in name order.
func expand(pattern string) ([]string, error) {
	roots, err := matches(pattern)
	if err != nil {
		return nil, inFile(pattern, err)
	}
	var paths []string
	for _, root := range roots {
		found, err := filesUnder(root, nil)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// matches returns the files and folders that a pattern names.
func matches(pattern string) ([]string, error) {
	_, err := os.Stat(pattern)
	if err == nil {
		return []string{pattern}, nil
	}
	if !strings.ContainsAny(pattern, "*?[{") {
		return nil, err
	}
	found, err := doublestar.FilepathGlob(pattern, doublestar.WithFailOnIOErrors())
	base, wild := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(pattern)))
	if slices.ContainsFunc(strings.Split(wild, "/"), hidden) { // it asks for such names
		return found, err
	}
	return slices.DeleteFunc(found, func(path string) bool {
		below := strings.TrimPrefix(filepath.ToSlash(path), base+"/")
		return slices.ContainsFunc(strings.Split(below, "/"), hidden) || documentation(path) && strings.HasSuffix(wild, "*")
	}), err
}

// hidden tells the markers and temporary files that writers leave beside their data.
func hidden(name string) bool {
	marked := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") || strings.HasPrefix(name, "~$")
	return marked && !partitionFolder.MatchString(name)
}

func documentation(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.HasPrefix(name, "readme") || strings.HasSuffix(name, ".md")
}

// filesUnder lists a folder and its subfolders. It follows links, except to a folder that it is already in.
func filesUnder(path string, above []fs.FileInfo) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, nil // opening it says what is wrong
	}
	if slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }) {
		return nil, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, inFile(path, err)
	}
	var paths []string
	for _, entry := range entries {
		if hidden(entry.Name()) || !entry.IsDir() && documentation(entry.Name()) {
			continue
		}
		found, err := filesUnder(filepath.Join(path, entry.Name()), append(above, info))
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return paths, nil
}
