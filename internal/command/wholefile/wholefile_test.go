package wholefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailureLeavesEveryPreviousFile(t *testing.T) {
	dir := t.TempDir()
	a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
	if err := Write(Of(a, []byte("old")), Of(b, []byte("old")), Of("", nil)); err != nil {
		t.Fatal(err)
	}
	full := errors.New("the disk is full")
	halfway := File{Path: b, Write: func(out io.Writer) error {
		_, err := io.WriteString(out, "n")
		return errors.Join(err, full)
	}}
	if err := Write(Of(a, []byte("new")), halfway); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	entries, _ := os.ReadDir(dir)
	for _, path := range []string{a, b} {
		if got, err := os.ReadFile(path); string(got) != "old" || len(entries) != 2 {
			t.Errorf("%s has %q, %v, among %v", path, got, err, entries)
		}
	}
	lost := filepath.Join(dir, "no", "folder")
	if err := Write(Of(lost, nil)); err == nil || !strings.Contains(err.Error(), lost) {
		t.Errorf("got %v, want the file's name", err)
	}
}

func TestALinkAndPermissionsAreKept(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(target, nil, 0o600), os.Symlink(target, link), Write(Of(link, []byte("new")))); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(target)
	if err != nil || info.Size() != 3 || info.Mode().Perm() != 0o600 {
		t.Errorf("got %+v, %v", info, err)
	}
}
