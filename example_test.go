package asapd_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/asapd/asapd"
	"github.com/asapd/asapd/workload"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "answers")
	check(err)
	defer os.RemoveAll(dir)

	ctx := context.Background()
	planner, err := asapd.Open(ctx, &workload.Workload{
		Tables: []workload.Table{{Name: "requests", Path: "testdata/requests.csv"}},
		Queries: []workload.Query{{
			Name:     "slowest",
			Language: workload.SQL,
			Text:     "SELECT service, max(ms) FROM requests GROUP BY 1 HAVING service = 'api'",
		}},
	}, asapd.Options{})
	check(err)

	plan, err := planner.Plan(ctx)
	check(err)
	fmt.Println(plan.States[0].Definition)

	explanation, err := planner.Explain(ctx, asapd.Pass1)
	check(err)
	fmt.Println(explanation.Queries[0].Candidates[1].Rules)

	_, err = planner.Run(ctx, asapd.Output{Dir: dir})
	check(err)
	answer, err := os.ReadFile(filepath.Join(dir, "slowest.csv"))
	check(err)
	fmt.Print(string(answer))
	// Output:
	// SELECT "service", max("ms") FROM "requests" WHERE "service" = 'api' GROUP BY 1
	// [PushFilterBelowAggregate]
	// service,max
	// api,97
}
