package memory

import "testing"

func TestTheLargestLimitJustFits(t *testing.T) {
	for _, container := range []int64{256 * mebibyte, 512 * mebibyte, 64 << 30} {
		limit := largestLimit(container)
		if Resident(limit) > container || Resident(limit+2*mebibyte) <= container {
			t.Errorf("a container of %s gets a limit of %s", Format(container), Format(limit))
		}
	}
	if limit := largestLimit(mebibyte); limit <= 0 {
		t.Errorf("a tiny container gets a limit of %d", limit)
	}
}
