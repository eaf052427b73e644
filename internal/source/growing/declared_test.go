package growing

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/workload"
)

// watched is a table over a folder, with a clock that a test can put forward.
type watched struct {
	*Table
	t      *testing.T
	folder string
	ahead  time.Duration
}

func watch(t *testing.T) *watched {
	w := &watched{t: t, folder: t.TempDir()}
	var err error
	w.Table, err = Open(t.Context(), workload.Table{Name: "t", Path: w.folder}, nil, func() time.Time { return time.Now().Add(w.ahead) })
	must(t, err)
	return w
}

func (w *watched) write(name, content string, flag int) {
	f, err := os.OpenFile(filepath.Join(w.folder, name), os.O_WRONLY|os.O_CREATE|flag, 0o600)
	must(w.t, err)
	_, err = f.WriteString(content)
	must(w.t, errors.Join(err, f.Close()))
}

const anew = "(built again)"

// expect looks at the files, and checks the table's rows and those that a state would take in.
func (w *watched) expect(rows, added string) {
	w.t.Helper()
	before := w.Version().Mark
	w.Refresh(w.t.Context())
	gotRows, gotAdded := rowsOf(w.t, w.Table), anew
	if news, grows := w.Version().Since(before); grows {
		gotAdded = textOf(w.t, part{rows: news, columns: w.Version().Table.Columns})
	}
	if !strings.HasSuffix(gotRows, rows) || len(rows) != len(gotRows) && len(gotRows) < 1000 || gotAdded != added {
		w.t.Fatalf("got %.100q with %.100q added, want %q with %q", gotRows, gotAdded, rows, added)
	}
}

func (w *watched) expectFault(want string) {
	w.t.Helper()
	w.Refresh(w.t.Context())
	if err := w.Version().Err; err == nil || !strings.Contains(err.Error(), want) {
		w.t.Fatalf("got %v, want %s", err, want)
	}
}

func TestFilesComeAndGo(t *testing.T) {
	w := watch(t)
	w.expectFault("no data file")
	w.write("a.csv", "k,n\na,1\n", 0)
	w.expect("a,1", anew)
	w.write("b.csv", "k,n\nb,22\n", 0)
	w.expect("a,1 b,22", "b,22")
	w.write("c.parquet", "PAR1\x15\x00half", 0)
	w.expectFault("c.parquet: the Parquet file is truncated")
	must(t, os.Remove(w.folder+"/c.parquet"))
	w.expect("a,1 b,22", anew)
	w.write("a.csv", "k,n\nz,10\ny,3\n", os.O_TRUNC)
	w.expect("z,10 y,3 b,22", anew)
	must(t, os.Remove(w.folder+"/b.csv"))
	w.expect("z,10 y,3", anew)
	w.write("d.csv", "n,k\n0.5,d\n", 0)
	w.expect("z,10 y,3 d,0.5", anew)
	w.write("e.csv", "k\ne\n", 0)
	w.expect("z,10 y,3 d,0.5 e,", "e,")
}

func TestAGrowingFileIsReadToItsLastWholeLine(t *testing.T) {
	w := watch(t)
	w.write("a.csv", "\ufeffk,n\r\na,1\r\nb,2", 0)
	w.expect("a,1", anew)
	w.write("a.csv", "2\r\n\"c\n", os.O_APPEND)
	w.expect("a,1 b,22", "b,22")
	w.write("a.csv", "\xc3", os.O_APPEND)
	w.expect("a,1 b,22", "")
	w.write("a.csv", "\xa9\",3\r\nd,4", os.O_APPEND)
	w.expect("a,1 b,22 c\né,3", "c\né,3")
	w.ahead = files.Quiet
	w.expect("a,1 b,22 c\né,3 d,4", "d,4")
	w.write("a.csv", "4\r\ne", os.O_APPEND)
	w.expect("a,1 b,22 c\né,3 d,44", anew)
	if got := w.Version().Unfinished; len(got) != 1 {
		t.Errorf("the unfinished files are %q", got)
	}
	w.write("a.csv", "\r\n", os.O_APPEND)
	w.expectFault(`a.csv, line 7, column "n": the row has 1 cells`)
	w.write("a.csv", "k,n\na,1\n\"b,2\nc,3\n", os.O_TRUNC)
	w.expectFault("a.csv, line 3")
}

func TestAGrowingLogOfJSON(t *testing.T) {
	w := watch(t)
	w.write("a.log", `{"n":1}`+"\n"+`{"n":`, 0)
	w.expect("1", anew)
	w.write("a.log", `2}`, os.O_APPEND)
	w.expect("1 2", "2")
	held := w.Version()
	w.write("a.log", "\n"+`{"n":3,"k":"a"}`+"\n", os.O_APPEND)
	w.expect("1, 2, 3,a", anew)
	if got := textOf(t, part{rows: held.Rows, columns: held.Table.Columns}); got != "1 2" {
		t.Errorf("an earlier version now has %s", got)
	}
	w.write("a.log", "", os.O_TRUNC) // rotated
	w.expect("", anew)
	w.write("a.log", `{"n":4}`+"\noops\n"+`{"n":5}`+"\n", os.O_APPEND)
	w.expectFault("a.log, line 2")
}

func TestOldBytesAreCheckedOnlyNowAndThen(t *testing.T) {
	w, half := watch(t), strings.Repeat("1\n", 200_000)
	w.write("a.csv", "n\n"+half+"1\n"+half, 0)
	w.expect(" 1", anew)
	w.write("a.csv", "n\n"+half+"x\n"+half+"2\n", 0)
	w.Refresh(t.Context())
	if v := w.Version(); v.Table.Columns[0].Type.String() != "bigint" || v.Table.Stats.Rows != 400_002 {
		t.Fatalf("more than the new bytes were read: %v, %v rows", v.Table.Columns, v.Table.Stats.Rows)
	}
	w.ahead = time.Minute
	w.expect(" 1 2", anew)
}

func TestANewLogOnlyAddsRows(t *testing.T) {
	w := watch(t)
	w.write("a.log", `{"n":1}`+"\n", 0)
	w.expect("1", anew)
	w.write("b.log", "", 0)
	w.expect("1", "")
	w.write("b.log", `{"n":2}`+"\n", os.O_APPEND)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.Refresh(ended) // which must not use up the change
	w.expect("1 2", "2")
}

func TestTheFirstRowsBelowAHeaderDecideItsTypes(t *testing.T) {
	w := watch(t)
	w.write("a.csv", "k,n\n", 0)
	w.Refresh(t.Context())
	if !w.Version().Table.Untyped {
		t.Error("a header alone gave the table types")
	}
	w.write("a.csv", "a,1\n", os.O_APPEND)
	w.expect("a,1", anew)
	w.write("a.csv", "k,n\n", os.O_TRUNC)
	w.Refresh(t.Context())
	if table := w.Version().Table; table.Untyped || !table.Columns[1].Type.Kind.IsInteger() {
		t.Errorf("after a rotation the columns are %v", table.Columns)
	}
}
