package datadir

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Place returns the path of a file.
func (d *Dir) Place(name string) string { return d.place(name) }

// WriteDurably is Write for what cannot be rebuilt: it returns once the file would survive a power cut.
func (d *Dir) WriteDurably(name string, content []byte) error {
	return d.StreamDurably(name, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Create durably makes a file in a format of its own, without the version and the checksum.
// After an error there is no such file, unless there was one before.
func (d *Dir) Create(name string, write func(io.Writer) error) error {
	path := d.place(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	_, missing := os.Lstat(path)
	f, err := os.OpenFile(path+Unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(f, 1<<16)
	if err = errors.Join(write(buffered), buffered.Flush(), f.Sync(), f.Close()); err == nil {
		err = os.Rename(path+Unfinished, path)
	}
	// Each folder on the way may be new, and a name is only as durable as its folder.
	for folder := name; err == nil && folder != "."; {
		folder = filepath.Dir(folder)
		err = syncFolder(d.place(folder))
	}
	if err == nil {
		return nil
	}
	if missing != nil {
		err = errors.Join(err, d.Remove(name))
	}
	return errors.Join(err, d.Remove(name+Unfinished))
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// ReadOrFail returns the content of a file that cannot be rebuilt, and so is never set aside.
func (d *Dir) ReadOrFail(name string) ([]byte, error) {
	data, err := os.ReadFile(d.place(name))
	if err != nil {
		return nil, err
	}
	return Unwrap(name, data)
}
