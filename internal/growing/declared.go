package growing

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
)

// quiet is how long a text file that stops in the middle of a line must rest to count as finished.
const quiet = 10 * time.Second

// file is a declared file as it was when it was last opened.
type file struct {
	info fs.FileInfo
	part part
	err  error // why it waits
}

var (
	errMidLine = errors.New("its last line is not finished")
	errOverlap = errors.New("its files differ in their columns, and its path also matches its appended rows; move --data-dir elsewhere")
)

// Refresh looks at the declared files, and makes a new version if they have changed.
func (t *Table) Refresh(ctx context.Context) {
	t.looking.Lock()
	defer t.looking.Unlock()
	first, now := t.seen == nil, map[string]*file{}
	listed := list(t.Declared.Path)
	all := len(listed)
	maps.DeleteFunc(listed, func(path string, _ fs.FileInfo) bool { return t.log.owns(path) }) // or their rows would count twice
	for path, info := range listed {
		f := t.seen[path]
		if f == nil || f.info.Size() != info.Size() || !f.info.ModTime().Equal(info.ModTime()) || !os.SameFile(f.info, info) ||
			errors.Is(f.err, errMidLine) && time.Since(info.ModTime()) >= quiet {
			f = examine(ctx, path, info, !first)
		}
		now[path] = f
	}
	if !first && (ctx.Err() != nil || maps.Equal(now, t.seen)) {
		return
	}
	var ready, added []part
	var waiting []string
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if f := now[path]; f.err != nil {
			waiting = append(waiting, f.err.Error())
		} else if ready = append(ready, f.part); f != t.seen[path] {
			added = append(added, f.part)
		}
	}
	onlyAdded := true
	for path, f := range t.seen {
		onlyAdded = onlyAdded && (f.err != nil || now[path] == f)
	}
	var trouble error
	if slices.ContainsFunc(ready, func(p part) bool { return !slices.Equal(p.columns, ready[0].columns) }) {
		// The files' types have to be settled together, and that cannot leave a file out.
		if len(waiting) > 0 && onlyAdded && !first {
			return
		}
		var whole part
		if whole, trouble = openPart(ctx, t.Declared.Path); len(listed) < all {
			trouble = errOverlap
		}
		ready, waiting, onlyAdded = []part{whole}, nil, false
	}
	t.seen = now

	t.mu.Lock()
	defer t.mu.Unlock()
	if len(ready) > 0 && trouble == nil {
		columns := widened(ready[0].columns, t.log.parts())
		t.columns, onlyAdded = columns, onlyAdded && slices.Equal(t.columns, columns)
	}
	t.files, t.waiting, t.trouble = ready, waiting, trouble
	if onlyAdded {
		t.publish(t.grown(added...))
	} else {
		t.publish(&Mark{})
	}
}

// examine opens a file. One that arrives while the table is in use is also read to its end, since
// most formats show only there that they are cut short.
func examine(ctx context.Context, path string, info fs.FileInfo, arriving bool) *file {
	f := &file{info: info}
	if arriving && time.Since(info.ModTime()) < quiet && endsMidLine(path, info.Size()) {
		f.err = fmt.Errorf("%s: %w", path, errMidLine)
	} else if f.part, f.err = openPart(ctx, path); f.err == nil && arriving {
		f.err = f.part.each(ctx, func(*vector.Batch) error { return nil })
	}
	return f
}

func endsMidLine(path string, size int64) bool {
	if !slices.Contains([]string{".csv", ".tsv", ".txt", ".ndjson", ".jsonl", ".log"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false // opening it as a table says why
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], size-1)
	return err != nil || last[0] != '\n'
}

// list finds the files that package files would open for a name, a folder or a glob.
func list(pattern string) map[string]fs.FileInfo {
	found := map[string]fs.FileInfo{}
	marker := func(path string) bool {
		name := filepath.Base(path)
		return name[0] == '.' || name[0] == '_' || strings.HasPrefix(name, "~$")
	}
	var visit func(path string, depth int)
	visit = func(path string, depth int) {
		info, err := os.Stat(path)
		name := strings.ToLower(filepath.Base(path))
		switch {
		case err != nil || depth > 32: // gone since it was listed, or a loop of links
		case info.IsDir():
			entries, _ := os.ReadDir(path) // likewise
			for _, e := range entries {
				if !marker(e.Name()) {
					visit(filepath.Join(path, e.Name()), depth+1)
				}
			}
		case depth == 0 || !strings.HasPrefix(name, "readme") && filepath.Ext(name) != ".md":
			found[path] = info
		}
	}
	if _, err := os.Stat(pattern); err == nil {
		visit(pattern, 0)
		return found
	}
	folders, rest, deep := strings.Cut(filepath.ToSlash(pattern), "**/")
	for more := true; more; folders += "*/" {
		matches, _ := filepath.Glob(folders + rest) // a bad pattern matches nothing
		for _, path := range matches {
			if marker(pattern) || !marker(path) {
				visit(path, 0)
			}
		}
		if more = deep; deep {
			below, _ := filepath.Glob(folders + "*")
			more = len(below) > 0
		}
	}
	return found
}
