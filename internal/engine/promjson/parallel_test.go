package promjson

import (
	"runtime"
	"testing"

	"github.com/asapd/asapd/internal/engine/series"
)

func manySeries(n int) []series.Series {
	all := make([]series.Series, n)
	for i := range all {
		all[i] = series.Series{From: i, Values: make([]float64, i*37%900)}
	}
	return all
}

func TestSeriesFormattedInParallelKeepTheirOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	format := func(out []byte, s series.Series) []byte {
		runtime.Gosched()
		return append(AppendTime(out, int64(s.From)), ',')
	}
	for n := range 120 {
		want := []byte("[")
		for _, s := range manySeries(n) {
			want = format(want, s)
		}
		if got := appendInParallel([]byte("["), manySeries(n), format); string(got) != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestAPanicInFormattingReachesTheCaller(t *testing.T) {
	defer func() {
		if p := recover(); p != "broken" {
			t.Errorf("recovered %v", p)
		}
	}()
	appendInParallel(nil, manySeries(100), func(out []byte, s series.Series) []byte {
		if runtime.Gosched(); s.From == 99 {
			panic("broken")
		}
		return out
	})
}
