package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/workload"
)

func TestAStateOverALogHasItsExpectedSizeAndItsTimeSpan(t *testing.T) {
	const rows, query = 200_000, "SELECT date_trunc('minute', ts), count(*) FROM e WHERE ts > now() - interval '1 hour' GROUP BY 1"
	for _, newestFirst := range []bool{false, true} {
		var text strings.Builder
		text.WriteString("ts,n\n")
		for i := range rows {
			if newestFirst {
				i = rows - 1 - i
			}
			fmt.Fprintf(&text, "%s,1\n", epoch.Add(time.Duration(i)*time.Second).Format(time.RFC3339))
		}
		path := filepath.Join(t.TempDir(), "e.csv")
		if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		r := start(t, Config{Workload: &workload.Workload{
			Tables:  []workload.Table{{Name: "e", Path: path, Time: "ts"}},
			Queries: []workload.Query{{Name: "q", Language: workload.SQL, Text: query, Every: time.Second}},
		}})
		r.step()
		expected, held := r.Plan().States[0].Bytes, r.Status().States[0]
		if expected < held.Bytes*4/5 || expected > held.Bytes*5/4 {
			t.Errorf("%d bytes are expected, and %d held", expected, held.Bytes)
		}
		end := epoch.Add(rows * time.Second).Truncate(time.Minute).Add(time.Minute)
		if len(held.Timeline) != 1 || !held.Timeline[0].From.Equal(epoch) || !held.Timeline[0].To.Equal(end) {
			t.Errorf("it holds %+v", held.Timeline)
		}
	}
}
