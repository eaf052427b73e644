package summaries

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRaisingTakesTheGreaterOfEachByte(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		own := make([]byte, 8*r.IntN(30))
		other, want, wantAll := slices.Clone(own), slices.Clone(own), byte(0)
		for i := range own {
			own[i], other[i] = byte(r.IntN(64)), byte(r.IntN(8)<<(4*(r.IntN(200)/199)))
			want[i], wantAll = max(own[i], other[i]), wantAll|other[i]
		}
		for _, raise := range []func(own, other []byte) uint64{raiseBytes, raisePortably} {
			got := slices.Clone(own)
			all := raise(got, other)
			for shift := 32; shift >= 8; shift /= 2 {
				all |= all >> shift
			}
			if !slices.Equal(got, want) || byte(all) != wantAll {
				t.Fatalf("%v and %v give %v and %b, want %v and %b", own, other, got, byte(all), want, wantAll)
			}
		}
	}
}

func TestAddingSmallCountsEqualsThePortableWay(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		got, counts := make([]uint32, r.IntN(100)), make([]byte, r.IntN(100))
		for i := range got {
			got[i] = r.Uint32() / 2
		}
		for i := range counts {
			counts[i] = byte(r.IntN(130))
		}
		want := slices.Clone(got)
		n, sum := addSmall(got, counts)
		if wantN, wantSum := addSmallPortably(want, counts); n != wantN || sum != wantSum || !slices.Equal(got, want) {
			t.Fatalf("of %v, %d are added with the sum %d; want %d and %d", counts, n, sum, wantN, wantSum)
		}
	}
}
