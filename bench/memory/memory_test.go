//go:build servers && linux

package memory

import (
	"strings"
	"testing"
)

func TestSmallScenesStayUnderTheBound(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), t.TempDir(), size{limit: 16 << 20, rows: 400_000, appendBytes: 8e6}, &out)
	t.Log(out.String())
	if err != nil {
		t.Fatal(err)
	}
}
