package pass1

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/asapd/asapd/ir"
)

var more = flag.Int("more", 1, "run this many times as many random queries")

// checkEquivalence holds Pass 1 to all its promises on one query, and reports whether the query fails.
func checkEquivalence(t *testing.T, r *rand.Rand, text string, lowered ir.Node) (fails bool) {
	t.Helper()
	opts, want := checked(t, lowered), outcomeOf(t, lowered)
	x := Explore(lowered, ir.Guarantee{}, opts)
	if again := Normalize(x.Plan, opts); again.Plan.ID() != x.Plan.ID() || again.Cut != "" {
		t.Fatalf("%s\noptimizing twice changes the plan, by %v:\n%s\n%s", text, again.Applied, ir.Format(x.Plan), ir.Format(again.Plan))
	}
	for _, rule := range Rules() {
		if r.IntN(3) == 0 {
			opts.Disabled = append(opts.Disabled, rule.Name)
		}
	}
	some := Explore(lowered, ir.Guarantee{}, opts).Candidates
	for i, c := range append(x.Candidates, some[0], some[len(some)-1]) {
		if err := want.differ(outcomeOf(t, c.Plan)); err != nil {
			t.Fatalf("%s\nplan %d of %d, by %v, the last two without %v: %v\n%s\n%s", text, i, len(x.Candidates)+2, c.Rules, opts.Disabled, err, ir.Format(lowered), ir.Format(c.Plan))
		}
	}
	return want.err != nil
}

type generator struct {
	*rand.Rand
	broken bool // it may divide by zero
	ctes   []string
}

// fill picks a template, and fills each of its «holes».
func (g *generator) fill(depth int, templates ...string) string {
	var out strings.Builder
	for i, part := range strings.Split(strings.ReplaceAll(templates[g.IntN(len(templates))], "»", "«"), "«") {
		if i%2 == 1 {
			part = g.hole(part, depth)
		}
		out.WriteString(part)
	}
	return out.String()
}

func (g *generator) hole(name string, depth int) string {
	kind, table, _ := strings.Cut(name, " ")
	qualified := func(templates ...string) string {
		for i := range templates {
			templates[i] = strings.ReplaceAll(templates[i], "@", table)
		}
		return g.fill(depth, templates...)
	}
	switch kind {
	case "relation":
		return g.relation(depth - 1)
	case "vector":
		return g.vector(depth - 1)
	case "number":
		if g.broken && g.IntN(2) == 0 {
			return qualified("12 / @x", "12 / (@x - 1)", "@y % (@y - 1)", "CASE WHEN @x > 0 THEN 12 / @x END")
		}
		return qualified("@x", "@x", "@x", "@y", "@y", "@x + 1", "coalesce(@y, 0)", "2", "@y / nullif(@x, 0)", "CASE WHEN @k = 'a' THEN @y END")
	case "test":
		return qualified("@k = 'a'", "@k <> 'b'", "@k IN ('a', 'c')", "@k IS NULL", "«number @» > 1", "«number @» <= 3", "@x = 1", "@x <> 0", "@x < 2.5", "@y IS NOT NULL", "@y IS NULL", "@f >= 0",
			"@x <= @y", "«test @» AND «test @»", "«test @» AND «test @»", "(«test @» OR «test @»)", "NOT («test @»)", "1 < 2", "(@x = 1 AND 2 < 1 OR @x > 2 AND @x > 1)")
	case "on":
		return g.fill(depth, "a.k = b.k", "a.x = b.x", "a.x = b.x", "a.k = b.k AND a.x = b.y", "a.x = b.x AND «test a.»", "a.k = b.k AND «test b.»", "a.x IS NOT DISTINCT FROM b.x",
			"a.x < b.x", "a.x + 1 = b.x", "(a.x = b.x AND «test a.» OR a.x = b.x AND «test b.»)", "(«test a.» AND «test b.» OR «test a.» AND «test b.»)")
	case "matchers":
		return g.fill(depth, "", "", `{service="svc-1"}`, `{service=~"svc-[01]"}`, `{service!="svc-0"}`, `{pod=~".*-1"}`, `{team="core"}`, `{service!~".*2",pod!=""}`)
	case "labels":
		return g.fill(depth, "service", "service", "service, pod", "pod", "team", "")
	}
	return g.fill(depth, strings.Split(name, "|")...)
}

// relation returns a query with the tables' columns, and exactly one answer.
func (g *generator) relation(depth int) string {
	if depth <= 0 {
		return g.fill(0, append([]string{"t", "t", "u", "d"}, g.ctes...)...)
	}
	return "(" + g.fill(depth,
		"SELECT * FROM «relation» a WHERE «test a.»",
		"SELECT * FROM «relation» a WHERE «test a.»",
		"SELECT k, «number a.» AS x, «number a.» AS y, f FROM «relation» a",
		"SELECT k, x, «sum|min|max|count»(«number a.»)::int AS y, «avg|min|max»(f) AS f FROM «relation» a GROUP BY k, x HAVING «true|k = 'a'|x > 1 AND count(*) > 1»",
		"SELECT k, max(x) AS x, count(*) FILTER (WHERE «test a.»)::int AS y, sum(f) AS f FROM «relation» a WHERE «test a.» GROUP BY k",
		"SELECT k, x, min(y) AS y, max(f) AS f FROM «relation» a GROUP BY «ROLLUP (k, x)|k, ROLLUP (x)»",
		"SELECT 'a'::text AS k, count(DISTINCT x)::int AS x, max(«number a.») AS y, «avg(f)|percentile_disc(0.5) WITHIN GROUP (ORDER BY f)» AS f FROM «relation» a WHERE «test a.»",
		"SELECT «a|b».k, «a|b».x, «a|b».y, a.f FROM «relation» a «INNER|INNER|LEFT|RIGHT» JOIN «relation» b ON «on»",
		"SELECT a.k, b.x, «a|b».y, b.f FROM «relation» a FULL JOIN «relation» b ON a.x = b.x WHERE «test a.»",
		"SELECT a.k, c.x, b.y, c.f FROM «relation» a, «t|u|d» b, «relation» c WHERE «on» AND «b.x = c.x|a.x = c.x|c.x = b.x AND c.y = b.x|a.k = c.k» AND «test b.»",
		"SELECT * FROM «relation» a WHERE «|NOT» EXISTS (SELECT FROM «relation» b WHERE «on»)",
		"SELECT * FROM «relation» a WHERE x «|NOT» IN (SELECT «x|DISTINCT x» FROM «relation» b WHERE «test b.»)",
		"SELECT a.* FROM t a, d b WHERE a.x = b.x AND «test b.» AND a.y >= (SELECT «min|max»(y) FROM t c WHERE c.x = b.x)",
		"SELECT b.k, b.x, «sum|max»(a.y)::int AS y, 0::float8 AS f FROM t a, «relation» b WHERE a.x = b.x AND b.y IN (SELECT x FROM t GROUP BY x HAVING sum(y) > 5) GROUP BY 1, 2",
		"SELECT k, x, (sum(y) OVER (PARTITION BY «k|k, x|x» ORDER BY y))::int AS y, f FROM «relation» a",
		"SELECT * FROM «relation» a ORDER BY 2, 1, 3, 4 «LIMIT 3|OFFSET 1|»",
		"SELECT DISTINCT ON (k) * FROM «relation» a ORDER BY 1, 2, 3, 4",
		"SELECT * FROM «relation» a «UNION|UNION ALL|UNION ALL|INTERSECT|EXCEPT|EXCEPT ALL» SELECT * FROM «relation» b",
	) + ")"
}

func (g *generator) vector(depth int) string {
	if depth <= 0 {
		return g.fill(0, "service_info«matchers»", "container_memory_bytes«matchers»", "rate(http_requests_total«matchers»[5m])")
	}
	return g.fill(depth,
		"«sum|max|count|avg» «by|by|without» («labels») («vector»)",
		"«sum|min» by (service, pod) («vector»)",
		"(«vector» «and|and|unless|or|+» «on|on|ignoring» («labels») «vector»)",
		"(«vector» «and|unless|*» «vector»)",
		"(«vector» * on (service) group_left («team|») service_info«matchers»)",
		"(«vector» * on () group_left (service) service_info{service=\"svc-2\"})",
		"(«vector» / on (service) group_left max by (service) («vector»))",
		"label_replace(«vector», \"«service|team»\", \"«svc-1|core»\", \"pod\", \".*0\")",
		"topk by («labels») (100, «vector»)",
		"max_over_time((«vector»)[4m:2m])",
		"(«vector» «> 0|* 2|+ scalar(count(service_info))»)",
		"quantile by (service) (0.5, «vector»)",
	)
}

func TestRandomSQL(t *testing.T) {
	const seeds = 800
	failing := 0
	for seed := range uint64(seeds * *more) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), broken: seed%2 == 0}
		text := "WITH w AS (SELECT * FROM " + g.relation(1) + " a) "
		g.ctes = []string{"w"}
		text += g.fill(2+g.IntN(3), "SELECT «*|k|x, y|count(*)» FROM «relation» a WHERE «test a.»")
		if checkEquivalence(t, g.Rand, text, lower(t, text, "")) {
			failing++
		}
	}
	if share := float64(failing) / float64(seeds**more); share < 0.02 || share > 0.33 {
		t.Errorf("%.3f of the queries fail, but some were meant to, and most not", share)
	}
}

func TestRandomPromQL(t *testing.T) {
	for seed := range uint64(400 * *more) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		text := g.fill(1+g.IntN(4), "«vector» and on («labels») «vector»", "«vector»")
		checkEquivalence(t, g.Rand, text, lower(t, "", text))
	}
}

func TestSharedPromQLCases(t *testing.T) {
	data, err := os.ReadFile("../../shared/cases/promql.txt")
	if err != nil {
		t.Skipf("the shared cases are not beside the checkout: %v", err)
	}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			checkEquivalence(t, rand.New(rand.NewPCG(1, 2)), line, lower(t, "", line))
		}
	}
}

func TestNestedSelfJoinsTakeLinearWork(t *testing.T) {
	visits := func(depth int) int {
		text := "WITH c0 AS (SELECT * FROM t)"
		for i := range depth {
			text += fmt.Sprintf(", c%d AS (SELECT a.k, a.x + b.x AS x, a.y FROM c%d a JOIN c%[2]d b ON a.k = b.k)", i+1, i)
		}
		lowered := lower(t, fmt.Sprintf("%s SELECT x FROM c%d WHERE k = 'e'", text, depth), "")
		o := newOptimizer(checked(t, lowered))
		plan := ir.Format(o.normalize(lowered).Plan)
		if strings.Contains(plan, "Filter") || strings.Count(plan, "Scan t [k, x] where k = 'e'") != 2 {
			t.Fatalf("the predicate and the pruning did not reach the scans:\n%s", plan)
		}
		return o.visits
	}
	if twenty, forty := visits(20), visits(40); forty > twenty*5/2 {
		t.Errorf("20 levels take %d visits, and 40 take %d", twenty, forty)
	}
}

func TestManyJoinsAreOrderedGreedily(t *testing.T) {
	text := "SELECT count(*) FROM t r0"
	for i := 1; i <= exhaustive+3; i++ {
		text += fmt.Sprintf(" JOIN %s r%d ON r%[2]d.x = r%d.%s", []string{"u", "u", "d"}[i%3], i, i-1, []string{"x", "y"}[i%2])
	}
	lowered := lower(t, text, "")
	if x := Normalize(lowered, checked(t, lowered)); !strings.Contains(fmt.Sprint(x.Applied), "OrderJoins") {
		t.Errorf("the joins stay as written:\n%s", ir.Format(x.Plan))
	}
	checkEquivalence(t, rand.New(rand.NewPCG(1, 2)), text, lowered)
}

func TestInferenceSettlesInALongChain(t *testing.T) {
	var selectors []string
	for i := range 100 {
		selectors = append(selectors, fmt.Sprintf(`sum by (service) (service_info{service!="svc-%d"})`, i+1))
	}
	lowered := lower(t, "", strings.Join(selectors, " and on (service) "))
	x := Normalize(lowered, checked(t, lowered))
	if err := outcomeOf(t, lowered).differ(outcomeOf(t, x.Plan)); err != nil || x.Cut != "" {
		t.Error(err, x.Cut)
	}
}

func TestMemoIsBounded(t *testing.T) {
	var totals []string
	for i := range 12 {
		totals = append(totals, fmt.Sprintf("SELECT k, max(y + %d) FROM t GROUP BY k, x HAVING x = 1", i))
	}
	lowered := lower(t, strings.Join(totals, " UNION ALL "), "")
	if x := Explore(lowered, ir.Guarantee{}, checked(t, lowered)); len(x.Candidates) != maxExact || x.Cut == "" {
		t.Errorf("got %d candidates and the cut %q", len(x.Candidates), x.Cut)
	}
}
