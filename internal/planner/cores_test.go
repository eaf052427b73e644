package planner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

// On one core, Stage 3 sends no scouts and Pass 2 takes the relations in turn.
func TestAPlanIsTheSameOnAnyNumberOfCores(t *testing.T) {
	r, keys := rand.New(rand.NewPCG(2, 2)), []string{"k", "a", "b"}
	var texts []string
	for range 200 {
		texts = append(texts, fmt.Sprintf([]string{
			`sum by (%s) (rate(m{k="%d"}[5m]))`, `quantile by (%s) (0.9, m{k!="%d"})`, `avg by (%s) (n{a="%d"}) / 2`,
			"SELECT %s, median(v) FROM t WHERE k = '%d' GROUP BY 1", "SELECT %s, count(DISTINCT id) FROM t WHERE b > %d GROUP BY 1",
			"SELECT x.%s, sum(y.v) FROM t x JOIN t y USING (id) WHERE x.a = %d GROUP BY 1",
		}[r.IntN(6)], keys[r.IntN(3)], r.IntN(8)))
	}
	on := func(cores int) []byte {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		p := mustPlan(t, within(0.02, asking(10*time.Second, texts...)))
		file, err := json.Marshal(p)
		if err != nil || len(p.States) == 0 {
			t.Fatalf("%d states: %v", len(p.States), err)
		}
		return file
	}
	if !bytes.Equal(on(1), on(4)) {
		t.Error("the plan made on four cores is not that made on one")
	}
}
