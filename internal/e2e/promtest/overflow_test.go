package promtest

import (
	"testing"
	"time"

	"github.com/asapd/asapd/internal/testkit/synth"
)

// Whether a sum of huge values overflows, and in which direction, depends on the order of its terms.
func TestValuesThatOverflow(t *testing.T) {
	u := emptyUpstream()
	pattern := []float64{1e308, 1e308, -1e308, -1e308, -1e308, 1e308, 5}
	for shift, pod := range []string{"a", "b", "c"} {
		s := u.addSeries("huge", "pod", pod)
		for i := range int(history / synth.Interval) {
			u.storage.Append(s, u.now().Add(-history+time.Duration(i+1)*synth.Interval).UnixMilli(), pattern[(i+shift)%len(pattern)])
		}
	}
	for q, source := range map[string]string{
		`max by (pod) (sum_over_time(huge[1m]))`:    "state",
		`max by (pod) (sum_over_time(huge[2h]))`:    "state",
		`max by (pod) (stddev_over_time(huge[1m]))`: "upstream",
		`stdvar(huge)`: "upstream",
	} {
		serving(t, u, asked(30*time.Minute, q)).expect(source, u.last(q, 30*time.Minute))
	}
	fromPanes := `max by (pod) (sum_over_time(huge[2h]))`
	reasonHas(t, serving(t, u, asked(0, fromPanes)).expect("upstream", at(fromPanes, u.now())), "overflow")
}
