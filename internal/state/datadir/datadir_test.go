package datadir

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func written(t testing.TB) []byte {
	t.Helper()
	d, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if err := d.Write("a/b", []byte("content")); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(filepath.Join(d.Path, "a", "b"))
	return data
}

func TestOnlyAWholeFileInItsPlaceIsRead(t *testing.T) {
	data := written(t)
	if got, err := Unwrap("a/b", data); err != nil || string(got) != "content" {
		t.Fatal(got, err)
	}
	if _, err := Unwrap("a/c", data); err == nil {
		t.Error("a file was believed under another name")
	}
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 2
		_, cutErr := Unwrap("a/b", data[:i])
		if _, err := Unwrap("a/b", flipped); err == nil || cutErr == nil || i == 0 && !strings.Contains(err.Error(), "version 3") {
			t.Errorf("byte %d: %v, %v", i, err, cutErr)
		}
	}
}

func FuzzUnwrap(f *testing.F) {
	f.Add(written(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if content, err := Unwrap("a/b", data); err == nil && !bytes.Contains(data, content) {
			t.Error("the content is not the file's")
		}
	})
}
