package prom

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

// storesPath is where Thanos Query lists its stores. Within seconds it stops asking one that fails
// its health check, and from then on answers without it, with no error or warning.
const storesPath = "/api/v1/stores"

// ErrPartial marks an answer that may lack some of the upstream's data.
var ErrPartial = errors.New("a part of the upstream did not answer")

// Stores is the stores behind an upstream.
type Stores struct {
	// All has an entry for each label set of each store, in order. Addresses change with a restart,
	// so they name only stores without labels.
	All []string
	// Down is the address of one that fails its health check, if there is one.
	Down string
}

// Stores lists the stores of an upstream whose profile says that it can.
func (c *Client) Stores(ctx context.Context) (stores Stores, _ error) {
	e, err := c.call(ctx, http.MethodGet, storesPath, nil)
	gjson.ParseBytes(e.Data).ForEach(func(kind, list gjson.Result) bool {
		for _, store := range list.Array() {
			address, sets := store.Get("name"), store.Get("labelSets").Array()
			if store.Get("lastError").Type != gjson.Null {
				stores.Down = address.Str
			}
			if len(sets) == 0 {
				sets = append(sets, address)
			}
			for _, set := range sets {
				stores.All = append(stores.All, kind.Str+" "+set.Raw)
			}
		}
		return true
	})
	slices.Sort(stores.All)
	return stores, err
}

// Added returns an entry that an earlier list has fewer of, or nothing. Shards have the same labels.
func (s Stores) Added(earlier []string) string {
	had := map[string]int{}
	for _, entry := range earlier {
		had[entry]++
	}
	for _, entry := range s.All {
		if had[entry]--; had[entry] < 0 {
			return entry
		}
	}
	return ""
}

// CheckStores fails unless the upstream has the stores of a profile, and all are healthy.
func (c *Client) CheckStores(ctx context.Context, profile Profile) error {
	if !profile.ListsStores {
		return nil
	}
	switch stores, err := c.Stores(ctx); {
	case err != nil:
		return err
	case stores.Down != "":
		return fmt.Errorf("%w: the store %s is down", ErrPartial, stores.Down)
	case !slices.Equal(stores.All, profile.Stores):
		return fmt.Errorf("%w: its stores have just changed", ErrPartial)
	}
	return nil
}
