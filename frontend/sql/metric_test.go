package sql_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
)

type metrics struct{}

func (metrics) Names() []string { return []string{"up"} }

func (metrics) Table(name string) (*ir.Table, error) {
	if name != "up" {
		return nil, nil
	}
	t := ir.MetricTable(name)
	t.Labels = []string{"instance", "job", "value"}
	return t, nil
}

func TestAMetricIsATable(t *testing.T) {
	opts := sql.Options{Catalog: metrics{}}
	if got, want := lower(t, "SELECT * FROM up", opts).Names, []string{"instance", "job", "labels", "ts", "value"}; !slices.Equal(got, want) {
		t.Errorf("got the columns %q, want %q", got, want)
	}
	unlisted, spelledOut := lower(t, "SELECT u.zone FROM up u", opts), lower(t, "SELECT labels ->> 'zone' FROM up", opts)
	if unlisted.Root.ID() != spelledOut.Root.ID() {
		t.Errorf("a label that the catalog does not list gave\n%s", ir.Format(unlisted.Root))
	}
	if _, err := sql.Lower("SELECT valeu FROM up", opts); err == nil || !strings.Contains(err.Error(), `did you mean "value"`) {
		t.Errorf("got %v, want a suggestion", err)
	}
}

func TestPromQLIsItsOwnPlanOnAGrid(t *testing.T) {
	errBad := errors.New("1:3: unexpected end of input")
	vector := ir.Sample{Input: ir.ScanAll(ir.MetricTable("up")), Fn: ir.Latest}.Build()
	opts := sql.Options{Catalog: metrics{}, PromQL: func(expr string) (ir.Node, error) {
		if expr != "up" {
			return nil, errBad
		}
		return vector, nil
	}}
	q := lower(t, "SELECT job, ts, value FROM promql('up', now() - interval '1h', 1772323200, '30s') WHERE job = 'api'", opts)
	if count(q.Root, func(n ir.Node) bool { g, ok := n.(*ir.WithGrid); return ok && g.Input.ID() == vector.ID() }) != 1 {
		t.Errorf("the expression's plan is not under a grid:\n%s", ir.Format(q.Root))
	}
	if _, err := sql.Lower("SELECT * FROM promql('up{', 0, 60, 15)", opts); !errors.Is(err, errBad) {
		t.Errorf("got %v, want the error of the PromQL frontend", err)
	}
}
