package planner_test

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/ir"
)

// The golden plans are made for a shop that does not exist. This file holds its series and tables.

// allShopSeries are those of 200 pods, in 20 services, in 4 namespaces.
var allShopSeries = sync.OnceValue(func() []labels.Labels {
	var all []labels.Labels
	for pod := range 200 {
		add := func(metric string, pairs ...string) {
			pairs = append(pairs, "__name__", metric, "pod", fmt.Sprint("pod-", pod))
			pairs = append(pairs, "service", fmt.Sprint("service-", pod%20), "namespace", fmt.Sprint("namespace-", pod%4))
			all = append(all, labels.FromStrings(pairs...))
		}
		add("pod_info", "node", fmt.Sprint("node-", pod%8))
		for container := range 5 {
			add("memory_bytes", "container", fmt.Sprint("container-", container))
		}
		for connection := range 100 {
			add("connection_age_seconds", "connection", fmt.Sprint(connection))
		}
		for _, route := range []string{"/", "/cart", "/pay", "/search"} {
			for _, status := range []string{"200", "404", "500"} {
				add("requests_total", "route", route, "status", status)
			}
		}
		for _, bound := range []string{"0.01", "0.05", "0.1", "0.5", "2.5", "+Inf"} {
			add("latency_seconds_bucket", "le", bound)
		}
	}
	return all
})

// shopStatistics returns the statistics of a Prometheus that has the shop's series.
func shopStatistics() planner.Statistics {
	now := func() time.Time { return time.Unix(1_772_366_400, 0) }
	storage := &promsim.Storage{}
	for _, series := range allShopSeries() {
		storage.Append(storage.Add(series), now().UnixMilli(), 1)
	}
	client := prom.NewClient(&url.URL{Scheme: "http", Host: "shop.invalid"}, promsim.Transport(promsim.NewServer(storage, now)))
	return prom.Statistics{Client: client, Now: now}
}

type shopColumn struct {
	name     string
	of       ir.Type
	distinct float64
}

func shopTable(name, timeColumn string, rows float64, columns []shopColumn) *ir.Table {
	table := &ir.Table{Name: name, Time: timeColumn, Stats: ir.Stats{Rows: rows}}
	for _, column := range columns {
		table.Columns = append(table.Columns, ir.Column{Name: column.name, Type: column.of})
		stats := ir.ColumnStats{Distinct: column.distinct}
		if column.name == timeColumn { // it spans a month
			stats.Min = new(ir.TimeValue(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)))
			stats.Max = new(ir.TimeValue(time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC)))
		}
		table.Stats.Columns = append(table.Stats.Columns, stats)
	}
	return table
}

var shopTables = map[string]*ir.Table{
	"orders": shopTable("orders", "ts", 5e7, []shopColumn{
		{"ts", ir.TimestampTZ.Type(), 2e6},
		{"country", ir.Text.Type(), 30},
		{"status", ir.Text.Type(), 4},
		{"product_id", ir.Int64.Type(), 2000},
		{"customer_id", ir.Int64.Type(), 3e6},
		{"cents", ir.Int64.Type(), 1e5},
		{"seconds", ir.Float64.Type(), 4e7},
	}),
	"products": shopTable("products", "", 2000, []shopColumn{
		{"id", ir.Int64.Type(), 2000},
		{"category", ir.Text.Type(), 25},
	}),
}

type shopCatalog struct{}

func (shopCatalog) Names() []string { return slices.Sorted(maps.Keys(shopTables)) }

func (shopCatalog) Table(name string) (*ir.Table, error) { return shopTables[name], nil }
