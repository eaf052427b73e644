//go:build servers

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestKillLosesAndDoublesNoAppend(t *testing.T) {
	folder := t.TempDir()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	if err := os.WriteFile(folder+"/e.csv", []byte("batch,n\n-1,0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	post := func(path, key, body string) (string, bool) {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+"/asap/api/"+path, strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {"text/csv"}, "Idempotency-Key": {key}}
		resp, err := http.DefaultClient.Do(r)
		if err != nil {
			return err.Error(), false
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		return string(answer), err == nil && resp.StatusCode == http.StatusOK
	}
	const rows = 20
	send := func(batch int) bool {
		_, ok := post("tables/e", fmt.Sprint(batch), "batch,n\n"+strings.Repeat(fmt.Sprint(batch, ",1\n"), rows))
		return ok
	}
	next := 0
	for round := 0; ; round++ {
		server := exec.CommandContext(t.Context(), "asapd", "serve", "--listen", address, "--table", "e="+folder+"/e.csv", "--data-dir", folder+"/data")
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); !send(next); time.Sleep(10 * time.Millisecond) { // the batch that was in flight
			if time.Now().After(deadline) {
				t.Fatal("the server does not come back")
			}
		}
		next++
		got, _ := post("sql", "", "SELECT count(*) || ' ' || min(c) || ' ' || max(c) FROM (SELECT count(*) c FROM e WHERE batch >= 0 GROUP BY batch) b")
		if want := fmt.Sprintf(`"%d %d %[2]d"`, next, rows); !strings.Contains(got, want) {
			t.Fatalf("round %d: got %s, want %s", round, got, want)
		}
		compacted, _ := filepath.Glob(folder + "/data/tables/e/*.commit")
		time.AfterFunc(time.Duration(150+round%6*130)*time.Millisecond, func() { _ = server.Process.Kill() })
		for send(next) {
			next++
		}
		if _ = server.Wait(); round >= 5 && len(compacted) > 0 {
			return
		}
		if round > 100 {
			t.Fatal("nothing was ever compacted")
		}
	}
}
