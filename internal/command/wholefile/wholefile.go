// Package wholefile writes a command's output files so that a failure leaves the previous ones as they were.
package wholefile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a file to be written.
type File struct {
	Path  string // if it is empty, nothing is written
	Write func(io.Writer) error
}

// Of returns a file whose content is at hand.
func Of(path string, content []byte) File {
	return File{Path: path, Write: func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	}}
}

// Write writes each file beside its place, and moves them there once all are on disk.
func Write(files ...File) error {
	type draft struct{ path, target string }
	var drafts []draft
	defer func() {
		for _, d := range drafts {
			_ = os.Remove(d.path) // it is gone already, unless something failed
		}
	}()
	for _, f := range files {
		if f.Path == "" {
			continue
		}
		previous, _ := os.Stat(f.Path) // nil if there is none
		if isStream(previous) {
			if err := f.writeToStream(); err != nil {
				return err
			}
			continue
		}
		target, _ := filepath.EvalSymlinks(f.Path) // empty if there is none
		target = cmp.Or(target, f.Path)
		d := draft{path: filepath.Join(filepath.Dir(target), ".asapd-"+rand.Text()), target: target}
		drafts = append(drafts, d)
		if err := f.writeDraft(d.path, previous); err != nil {
			return err
		}
	}
	for _, d := range drafts {
		if err := os.Rename(d.path, d.target); err != nil {
			return err
		}
	}
	return nil
}

// isStream tells what cannot be replaced, such as /dev/stdout or a pipe.
func isStream(info fs.FileInfo) bool {
	if info == nil {
		return false
	}
	stdout, err := os.Stdout.Stat()
	return !info.Mode().IsRegular() || err == nil && os.SameFile(info, stdout)
}

func (f File) writeToStream() error {
	out, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return cmp.Or(f.Write(out), out.Close())
}

// writeDraft keeps the permissions of the previous file. Its errors name the file that the user asked for.
func (f File) writeDraft(path string, previous fs.FileInfo) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		if previous != nil {
			_ = out.Chmod(previous.Mode().Perm()) // some file systems have none
		}
		err = cmp.Or(f.Write(out), out.Sync(), out.Close())
	}
	var system *fs.PathError
	if errors.As(err, &system) && system.Path == path {
		system.Path = f.Path
	}
	return err
}
