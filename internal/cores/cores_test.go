package cores

import (
	"slices"
	"testing"
)

func TestEachPieceIsDoneOnce(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		times := make([]int, n)
		if Each(n, func(i int) { times[i]++ }); !slices.Equal(times, slices.Repeat([]int{1}, n)) {
			t.Errorf("%d pieces were done so many times: %v", n, times)
		}
	}
}

func TestTheCallerRecoversFromAPiecesPanic(t *testing.T) {
	defer func() {
		if got := recover(); got != "piece 7" {
			t.Errorf("recovered %v", got)
		}
	}()
	Each(10, func(i int) {
		if i == 7 {
			panic("piece 7")
		}
	})
}
