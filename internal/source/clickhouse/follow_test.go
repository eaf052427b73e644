//go:build servers

package clickhouse

import (
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/testkit/realclickhouse"
	"github.com/asapd/asapd/workload"
)

func TestAnotherReplicaDoesNotFeedAState(t *testing.T) {
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e (ts DateTime) ENGINE = MergeTree ORDER BY ts") // without a row, which a condition would be asked about
	source, err := Open(t.Context(), workload.Table{Name: "e", ClickHouse: server.DSN})
	if err != nil {
		t.Fatal(err)
	}
	table, err := source.Follow(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := remote.Fetch(t.Context(), table.Pinned().(*Table).request(nil), 1); err != nil {
		t.Errorf("the same server: %v", err)
	}
	table.server = "other"
	if _, err := remote.Fetch(t.Context(), table.Pinned().(*Table).request(nil), 1); err == nil || !strings.Contains(err.Error(), "another replica") {
		t.Errorf("another server: got %v", err)
	}
}
