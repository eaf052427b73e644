// Package grafanasim stands in for a browser that shows a Grafana dashboard, and for the Prometheus
// data source behind it. Tests and benchmarks use it to send the requests that Grafana would.
//
//	dashboard, err := grafanasim.Parse(text)
//	browser := grafanasim.Browser{URL: address, Transport: http.DefaultTransport}
//	page, err := browser.Open(ctx, dashboard, grafanasim.View{From: now.Add(-time.Hour), To: now})
//
// It is the independent check of the workload package, which predicts those requests. So the two
// must share no code, and a difference between them is settled by what Grafana does.
//
// Every panel outside a collapsed row is loaded, as on a very tall screen. Annotations, ad hoc
// filters, library panels and a panel's time shift are left out.
//
// [API] stands in for Grafana's HTTP API.
package grafanasim
