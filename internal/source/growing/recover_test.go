package growing

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

// firstRelease copies a data directory that the first release wrote. Of its three appends, with the
// keys 1, 2 and 3, two are compacted.
func firstRelease(t *testing.T) (*datadir.Dir, func(now time.Time) (*Table, error)) {
	path := t.TempDir()
	must(t, os.CopyFS(path, os.DirFS("testdata/first-release")))
	dir, err := datadir.Open(path, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	declared := workload.Table{Name: "e", Path: t.TempDir()}
	return dir, func(now time.Time) (*Table, error) {
		return Open(t.Context(), declared, dir, func() time.Time { return now })
	}
}

func TestTheFirstReleasesRowsAndKeysOpenWhole(t *testing.T) {
	_, open := firstRelease(t)
	upgraded := time.Now()
	again := []Batch{{Format: files.CSV, Body: []byte("k,n\nb,2\nc,3\n"), Key: "2"}, {Format: files.CSV, Body: []byte("k,n\nd,4\n"), Key: "3"}}
	for _, later := range []time.Duration{0, KeysLast - time.Second, KeysLast + time.Second} {
		table, err := open(upgraded.Add(later))
		must(t, err)
		if got := rowsOf(t, table); got != "2026-03-01 00:00:00+00,a,1.5 ,b,2 ,c,3 ,d,4" {
			t.Fatalf("after %s the table has %s", later, got)
		}
		for _, b := range again {
			if r, err := table.Append(t.Context(), b); err != nil || r.Duplicate != (later < KeysLast) {
				t.Errorf("key %s after %s: %+v, %v", b.Key, later, r, err)
			}
		}
	}
}

func TestAKeyExpiresWhileTheTableIsOpen(t *testing.T) {
	_, dir, _ := fixture(t)
	now := time.Now()
	table, err := Open(t.Context(), workload.Table{Name: "t", Path: t.TempDir()}, dir, func() time.Time { return now })
	must(t, err)
	for _, wait := range []time.Duration{0, KeysLast, time.Second, time.Second} {
		now = now.Add(wait)
		_, err := table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("n\n1\n"), Key: "k"})
		must(t, err)
	}
	if got := rowsOf(t, table); got != "1 1" {
		t.Errorf("the table has %s", got)
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	dir, open := firstRelease(t)
	table, err := open(time.Now())
	must(t, errors.Join(err, table.Compact(t.Context(), 0)))
	for _, number := range []int64{2, 3} { // one that was upgraded, and one of this format
		path := dir.Place(table.log.name(number, extParquet))
		content, err := os.ReadFile(path)
		must(t, err)
		for at := 0; at < len(content); at += 7 {
			content[at] ^= 1 << (at % 8)
			must(t, os.WriteFile(path, content, 0o600))
			if _, err := open(time.Now()); err == nil || !strings.Contains(err.Error(), path+" fails its checksum") {
				t.Fatalf("byte %d of %s: got %v", at, path, err)
			}
			content[at] ^= 1 << (at % 8)
		}
		must(t, os.WriteFile(path, content, 0o600))
	}
}

func TestAMissingFileIsNoticed(t *testing.T) {
	for _, gone := range [][]string{
		{"0000000000000004.append"},
		{"0000000000000003.append"},
		{"0000000000000002.parquet"},
		{"0000000000000002.commit"},
		{"0000000000000002.parquet", "0000000000000002.commit"},
		{""}, // the whole folder
	} {
		dir, open := firstRelease(t)
		table, err := open(time.Now())
		must(t, err)
		_, err = table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("n\n5\n")})
		must(t, err)
		for _, name := range gone {
			must(t, os.RemoveAll(dir.Place("tables/e/"+name)))
		}
		if _, err := open(time.Now()); err == nil || !strings.Contains(err.Error(), "backup") {
			t.Errorf("without %q: got %v", gone, err)
		}
	}
}

func TestLongNumbersSurviveRestartAndCompaction(t *testing.T) {
	const long = "123456789012345678901234567890123456789012.50"
	folder, _, open := fixture(t)
	var header bytes.Buffer
	schema := arrow.NewSchema([]arrow.Field{{Name: "wide", Type: &arrow.Decimal256Type{Precision: 50, Scale: 2}}}, nil)
	must(t, ipc.NewWriter(&header, ipc.WithSchema(schema)).Close())
	must(t, os.WriteFile(folder+"/a.csv", header.Bytes(), 0o600)) // a file's bytes tell its format
	table, err := open()
	must(t, err)
	_, err = table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("wide\n" + long + "\n")})
	must(t, err)
	for range 2 {
		table, err = open()
		must(t, err)
		if got := rowsOf(t, table); got != long {
			t.Errorf("the table has %s", got)
		}
		must(t, table.Compact(t.Context(), 0))
	}
}
