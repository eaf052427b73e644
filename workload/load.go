package workload

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Load reads the files, folders and globs at paths.
//
// A file that is named outright must be readable. One found in a folder or by a glob is listed in
// Skipped instead, unless it is a faulty workload file: dropping that would change the settings.
// A file reached twice is read once.
func Load(fsys fs.FS, paths ...string) (*Workload, error) {
	l := &loader{fsys: fsys, out: &Workload{}, read: map[string]bool{}, settings: map[string]setting{}}
	for _, p := range paths {
		if err := l.path(path.Clean(p)); err != nil {
			return nil, err
		}
	}
	if err := makeNamesUnique(l.out.Queries); err != nil {
		return nil, err
	}
	return l.out, nil
}

// AddDashboard adds the queries of a dashboard that is in no file. What cannot be read is listed in Skipped.
// Call [Workload.NumberNames] after the last one.
func (w *Workload) AddDashboard(place string, text []byte) {
	l := &loader{out: w}
	if err := readMonitoring(l, &source{name: place, text: string(text)}); err != nil {
		l.skip(place, strings.TrimPrefix(err.Error(), place+": "))
	}
}

// NumberNames makes the queries' names unique again.
func (w *Workload) NumberNames() error { return makeNamesUnique(w.Queries) }

type loader struct {
	fsys     fs.FS
	out      *Workload
	read     map[string]bool
	named    []string // the files that were reached, in order, also those that were read before
	open     []string // the chain of workload files whose includes are being read
	settings map[string]setting
}

// maxIncludeDepth stops a cycle that symbolic links hide from the comparison of paths.
const maxIncludeDepth = 32

func (l *loader) path(name string) error {
	info, err := fs.Stat(l.fsys, name)
	switch {
	case err == nil && info.IsDir():
		return l.folder(name)
	case err == nil:
		if slices.Contains(l.open, name) || len(l.open) > maxIncludeDepth {
			return errorAt(name, 0, "includes itself: %s", strings.Join(append(slices.Clone(l.open), name), " -> "))
		}
		return l.file(name, true)
	case strings.ContainsAny(name, "*?["):
		return l.glob(name)
	}
	return errorAt(name, 0, "%v", cause(err))
}

func (l *loader) glob(pattern string) error {
	base, wild := doublestar.SplitPattern(pattern)
	matches, err := doublestar.Glob(below{l.fsys, base}, wild)
	if err != nil {
		return errorAt(pattern, 0, "%v", err)
	}
	if len(matches) == 0 {
		return errorAt(pattern, 0, "matches no file")
	}
	slices.Sort(matches)
	for _, name := range matches {
		if strings.Contains(wild, "**") && strings.Contains("/"+name, "/.") { // as in a folder
			continue
		}
		if err := l.found(path.Join(base, name)); err != nil {
			return err
		}
	}
	return nil
}

// below is a folder of a file system. Unlike [fs.Sub], it takes one that is absolute or starts with "..".
type below struct {
	fsys   fs.FS
	folder string
}

func (b below) Open(name string) (fs.File, error) { return b.fsys.Open(path.Join(b.folder, name)) }

func (l *loader) folder(name string) error {
	entries, err := fs.ReadDir(l.fsys, name)
	if err != nil {
		return errorAt(name, 0, "%v", cause(err))
	}
	for _, e := range entries {
		// Hidden entries are version control, editor swap files, or a ConfigMap's second copy.
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		child := path.Join(name, e.Name())
		if info, err := fs.Stat(l.fsys, child); err == nil && info.IsDir() && !e.IsDir() {
			l.skip(child, "a link to a folder is not followed: name it outright")
			continue
		}
		if err := l.found(child); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) found(name string) error {
	info, err := fs.Stat(l.fsys, name)
	switch {
	case err != nil:
		l.skip(name, cause(err).Error())
	case info.IsDir():
		return l.folder(name)
	case !info.Mode().IsRegular():
		l.skip(name, "not a regular file")
	default:
		return l.file(name, false)
	}
	return nil
}

func (l *loader) file(name string, named bool) error {
	l.named = append(l.named, name)
	if l.read[name] {
		return nil
	}
	l.read[name] = true
	strict, err := l.readAsItsKind(name)
	var fault *Error
	if !named && !strict && errors.As(err, &fault) {
		reason := fault.Message
		if fault.Line > 0 {
			reason = fmt.Sprintf("line %d: %s", fault.Line, reason)
		}
		l.skip(name, reason)
		return nil
	}
	return err
}

// readAsItsKind also reports whether the file is of a kind whose faults always fail the load.
func (l *loader) readAsItsKind(name string) (strict bool, err error) {
	src, err := readSource(l.fsys, name)
	if err != nil {
		return false, err
	}
	k, err := kindOf(src)
	if err != nil {
		return false, err
	}
	if err := src.fenced(); err != nil {
		return k.strict, err
	}
	return k.strict, k.read(l, src)
}

func (l *loader) skip(file, reason string) {
	l.out.Skipped = append(l.out.Skipped, Skipped{File: file, Reason: reason})
}

// cause strips the operation and path, which our own message gives.
func cause(err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}

// relativeTo resolves a path written in file.
func relativeTo(file, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(path.Dir(file), name)
}

// makeNamesUnique refuses a name that the user gave twice, and numbers a name of our own making.
func makeNamesUnique(queries []Query) error {
	taken := map[string]*Query{}
	for i := range queries {
		q := &queries[i]
		if !q.named {
			continue
		}
		if first := taken[q.Name]; first != nil {
			return errorAt(q.File, q.Line, "the name %q is already used at %s:%d", q.Name, first.File, first.Line)
		}
		taken[q.Name] = q
	}
	next := map[string]int{}
	for i := range queries {
		q := &queries[i]
		if q.named {
			continue
		}
		for base := q.Name; taken[q.Name] != nil; next[base]++ {
			q.Name = fmt.Sprintf("%s_%d", base, next[base]+2)
		}
		taken[q.Name] = q
	}
	return nil
}
