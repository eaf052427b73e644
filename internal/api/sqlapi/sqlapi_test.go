package sqlapi

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

const numbers = 300_000

func numbersCSV() string {
	var text strings.Builder
	text.WriteString("n\n")
	for n := range numbers {
		text.WriteString(strconv.Itoa(n) + "\n")
	}
	return text.String()
}

// serve starts the routes over a table t of numbers, with a pool of 4 MiB.
func serve(t *testing.T, http2 bool) (*httptest.Server, *tables.Service) {
	path := filepath.Join(t.TempDir(), "t.csv")
	if err := os.WriteFile(path, []byte(numbersCSV()), 0o600); err != nil {
		t.Fatal(err)
	}
	dir, err := datadir.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	w := &workload.Workload{Tables: []workload.Table{{Name: "t", Path: path}}}
	service, err := tables.New(t.Context(), tables.Config{Workload: w, Pool: memory.NewPool(4 << 20), Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/sql", handler{service}.serveSQL)
	routes.HandleFunc("/tables/{name}", handler{service}.serveAppend)
	server := httptest.NewUnstartedServer(routes)
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, service
}

type reply struct {
	status int
	source string
	body   []byte
	broken error // why the body did not arrive whole
}

func post(t *testing.T, server *httptest.Server, path, encoding, body string) reply {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "text/csv")
	request.Header.Set("Content-Encoding", encoding)
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	r := reply{status: response.StatusCode, source: response.Header.Get("X-Asap-Source")}
	r.body, r.broken = io.ReadAll(response.Body)
	return r
}

func TestAnAnswerThatFailsDoesNotLookWhole(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server, _ := serve(t, http2)
		early := post(t, server, "/sql", "", "SELECT n, 1 / (n - 5000) FROM t")
		if early.status != http.StatusUnprocessableEntity || !bytes.Contains(early.body, []byte("division by zero")) {
			t.Errorf("an early failure gives %d: %.100s", early.status, early.body)
		}
		late := post(t, server, "/sql", "", "SELECT n, 1 / (n - 299999) FROM t")
		if late.status != http.StatusOK || late.broken == nil || json.Valid(late.body) {
			t.Errorf("a late failure gives %d, with %d bytes and the error %v", late.status, len(late.body), late.broken)
		}
		whole := post(t, server, "/sql", "", "SELECT n FROM t ORDER BY n DESC")
		var answer struct{ Rows [][]int }
		err := json.Unmarshal(whole.body, &answer)
		if err != nil || whole.broken != nil || whole.source != "scan" || len(answer.Rows) != numbers || answer.Rows[0][0] != numbers-1 {
			t.Errorf("the next answer has %d rows from %q: %v, %v", len(answer.Rows), whole.source, err, whole.broken)
		}
	}
}

func TestLargeBodiesAreAppendedWhole(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	io.WriteString(zipper, "n\n"+strings.Repeat("7\n", numbers)) //nolint:errcheck // A buffer cannot fail.
	zipper.Close()
	server, service := serve(t, false)
	expectAppended := func(name, encoding, body string) {
		r := post(t, server, "/tables/t", encoding, body)
		if r.status != http.StatusOK || !bytes.Contains(r.body, []byte(`"rows":300000`)) {
			t.Errorf("%s: %d %s", name, r.status, r.body)
		}
	}
	expectAppended("a body that waits on disk", "", numbersCSV())
	expectAppended("a body that grows more than was guessed", "gzip", zipped.String())
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	expectAppended("a body without a temporary folder", "", numbersCSV())
	expectAppended("the body that fills a quarter of the pool", "", numbersCSV())
	if held := service.AppendedBytes(); held > memory.LeastForWork/4 {
		t.Errorf("appended rows take %d bytes", held)
	}
	if r := post(t, server, "/sql", "", "SELECT count(*) FROM t"); !bytes.Contains(r.body, []byte("[[1500000]]")) {
		t.Errorf("got %s", r.body)
	}
}

func TestRowsThatDoNotFitAreRefusedByName(t *testing.T) {
	server, _ := serve(t, false)
	r := post(t, server, "/tables/t", "", "n\n"+strings.Repeat("7\n", 8_000_000))
	if r.status != http.StatusRequestEntityTooLarge || !bytes.Contains(r.body, []byte("--memory")) {
		t.Errorf("got %d %s", r.status, r.body)
	}
}
