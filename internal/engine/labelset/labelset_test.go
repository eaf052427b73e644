package labelset

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"pgregory.net/rapid"
)

func TestSetsBehaveAsPrometheusLabels(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab \"\\\n,}:é!")), 1, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		m, other := rapid.MapOfN(word, word, 0, 4).Draw(t, "a"), rapid.MapOfN(word, word, 0, 4).Draw(t, "b")
		name, value := word.Draw(t, "name"), rapid.OneOf(word, rapid.Just("")).Draw(t, "value")
		set, want := FromMap(m), labels.FromMap(m)
		var decoded map[string]string
		if err := json.Unmarshal([]byte(set), &decoded); err != nil || !maps.Equal(decoded, m) {
			t.Fatalf("%s is not the JSON of %v: %v", set, m, err)
		}
		if got := set.Get(name); got != want.Get(name) || !labels.Equal(set.Labels(), want) {
			t.Fatalf("%s: Get(%q) = %q", set, name, got)
		}
		if got := set.With(name, value); got != FromLabels(labels.NewBuilder(want).Set(name, value).Labels()) {
			t.Fatalf("%s with %q=%q is %s", set, name, value, got)
		}
		if got := set.Drop(name); got != FromLabels(labels.NewBuilder(want).Del(name).Labels()) {
			t.Fatalf("%s without %q is %s", set, name, got)
		}
		if got, want := Compare(set, FromMap(other)), labels.Compare(want, labels.FromMap(other)); got < 0 != (want < 0) || got > 0 != (want > 0) {
			t.Fatalf("comparing %s with %v gave %d, want %d", set, other, got, want)
		}
	})
}
