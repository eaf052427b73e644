package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

// readmeFiles are the files that the README's commands name.
const readmeFiles = `
-- dashboards/api.json --
{"refresh": "5s", "panels": [{"targets": [{"expr": "sum by (service) (rate(http_requests_total[5m]))"}]}]}
-- events.csv --
service,latency
api,12
`

// TestReadme runs each command of the README, with addresses of its own.
func TestReadme(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\r?\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			line = strings.NewReplacer("go run ./cmd/asapd", "asapd", "http://127.0.0.1:9090", "$UPSTREAM").Replace(strings.TrimSpace(line))
			switch {
			case line == "go test ./...": // which is what runs this
			case strings.HasPrefix(line, "asapd demo"), strings.HasPrefix(line, "asapd serve"):
				address, err := realprom.FreeAddress()
				if err != nil {
					t.Fatal(err)
				}
				fmt.Fprintf(&script, "exec %s --listen %s &\nserves http://%[2]s/asap/\n", line, address)
			default:
				fmt.Fprintf(&script, "exec %s\nstdout .\n", line)
			}
		}
	}
	if strings.Count(script.String(), "serves") != 2 {
		t.Fatalf("the README must show demo and serve; it has:\n%s", &script)
	}
	file := t.TempDir() + "/readme.txt"
	if err := os.WriteFile(file, []byte(script.String()+readmeFiles), 0o600); err != nil {
		t.Fatal(err)
	}
	upstream := httptest.NewServer(simulation())
	t.Cleanup(upstream.Close)
	testscript.Run(t, testscript.Params{
		Files: []string{file},
		Setup: func(env *testscript.Env) error {
			env.Setenv("UPSTREAM", upstream.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"serves": func(ts *testscript.TestScript, _ bool, args []string) {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, args[0], nil)
			ts.Check(err)
			request.Close = true
			_, err = realprom.Until(t.Context(), time.Minute, args[0], func() bool {
				response, err := http.DefaultClient.Do(request)
				return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
			})
			ts.Check(err)
		}},
	})
}
