package planner

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

func TestAPlanFileKeepsItsTiming(t *testing.T) {
	w, s := asking(time.Second, "sum(rate(x[5m]))"), sharingSetting()
	w.Staleness, w.Lateness = new(time.Duration(0)), new(10*time.Minute)
	data, err := json.Marshal(mustPlan(t, w))
	if err != nil {
		t.Fatal(err)
	}
	p, err := s.Load(data)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := p.Timing(workload.Workload{}, s.Upstream), (Timing{Lateness: 10 * time.Minute}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, want := p.Timing(workload.Workload{Lateness: new(time.Hour)}, s.Upstream), (Timing{Lateness: time.Hour}); got != want {
		t.Errorf("with a flag: got %+v, want %+v", got, want)
	}
}

func TestAForwardedQueryHasNoSpeedUp(t *testing.T) {
	if q := mustPlan(t, asking(time.Second, "1")).Queries[0]; q.Source != planfile.FromUpstream || q.SpeedUp != 1 {
		t.Errorf("the source is %s and the speed-up %v", q.Source, q.SpeedUp)
	}
}
