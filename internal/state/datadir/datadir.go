// Package datadir keeps files that are either whole or known not to be.
//
// A file is one byte of version, the five bytes "asapd", its content, and the CRC-32C of its name
// and all of that, big-endian. It is written beside its place and renamed into it.
package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// Version is the version of the files that are written.
const Version = 1

// Unfinished ends the name of a file while it is written.
const Unfinished = ".tmp"

const (
	magic = "asapd"
	aside = "aside"
)

// Dir is a data directory that this process has locked. Names in it are slash-separated.
type Dir struct {
	Path string
	log  *slog.Logger
	lock *flock.Flock
}

// Open creates the directory if need be, and locks it until Close or the end of the process.
func Open(path string, log *slog.Logger) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("the data directory: %w", err)
	}
	d := &Dir{Path: path, log: log, lock: flock.New(filepath.Join(path, "lock"))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another asapd is using the data directory %s; give each its own", path)
	}
	return d, nil
}

// Close unlocks the directory.
func (d *Dir) Close() error { return d.lock.Unlock() }

func (d *Dir) place(name string) string { return filepath.Join(d.Path, filepath.FromSlash(name)) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the name too, so that a sound file in the wrong place is not believed.
func checksum(name string, data []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(name), castagnoli), castagnoli, data)
}

// Write replaces a file. It does not wait for the disk: what a power cut tears, the checksum shows.
func (d *Dir) Write(name string, content []byte) error {
	data := slices.Concat([]byte{Version}, []byte(magic), content)
	data = binary.BigEndian.AppendUint32(data, checksum(name, data))
	path := d.place(name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path+Unfinished, data, 0o600)
	}
	if err == nil {
		return os.Rename(path+Unfinished, path)
	}
	_ = os.Remove(path + Unfinished) // on a full disk, it would keep the room that is left
	return err
}

// Unwrap returns the content of a file's bytes.
func Unwrap(name string, data []byte) ([]byte, error) {
	end := len(data) - crc32.Size
	switch {
	case end <= len(magic) || !bytes.HasPrefix(data[1:], []byte(magic)):
		return nil, errors.New("it is not a file of asapd's, or it was cut short")
	case data[0] != Version:
		return nil, fmt.Errorf("it has version %d, and this asapd reads version %d", data[0], Version)
	case checksum(name, data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return nil, errors.New("it fails its checksum")
	}
	return data[1+len(magic) : end], nil
}

// Read hands a file's content to decode, and reports whether that went well. A file that is there
// but cannot be used is set aside, with a message.
func (d *Dir) Read(name string, decode func(content []byte) error) bool {
	data, err := os.ReadFile(d.place(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if err == nil {
		data, err = Unwrap(name, data)
	}
	if err == nil {
		err = decode(data)
	}
	if err != nil {
		d.SetAside(name, err)
	}
	return err == nil
}

// SetAside moves a file out of the way, and says why.
func (d *Dir) SetAside(name string, why error) {
	to := filepath.Join(d.Path, aside, strings.ReplaceAll(name, "/", "-"))
	for n, first := 2, to; ; n++ {
		if _, err := os.Lstat(to); err != nil {
			break
		}
		to = fmt.Sprint(first, ".", n)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(d.place(name), to)); err != nil {
		d.log.Warn("a file in the data directory is ignored", "file", d.place(name), "reason", why, "error", err)
		return
	}
	d.log.Warn("a file in the data directory was set aside; what it held is rebuilt", "file", d.place(name), "reason", why, "now", to)
}

// List returns the names in a folder, without it. It removes the leftovers of interrupted writes.
func (d *Dir) List(folder string) (names []string) {
	entries, _ := os.ReadDir(d.place(folder)) // a folder that cannot be read holds nothing of use
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), Unfinished) || d.Remove(folder+"/"+e.Name()) != nil {
			names = append(names, e.Name())
		}
	}
	return names
}

// Remove removes a file or an empty folder, if it is there.
func (d *Dir) Remove(name string) error {
	if err := os.Remove(d.place(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
