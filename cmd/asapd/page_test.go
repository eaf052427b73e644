//go:build servers

package main

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this folder")

// browser is a tab of headless Chromium, which fails the test if the page complains.
type browser struct {
	t   *testing.T
	tab context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WSURLReadTimeout(time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium does not start as root with it
	}
	limited, stop := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	allocator, quit := chromedp.NewExecAllocator(limited, options...)
	tab, closeTab := chromedp.NewContext(allocator)
	console, read := chromedp.Console(tab), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range console {
			stopped := strings.Contains(fmt.Sprint(message), "net::ERR_CONNECTION") // a test has stopped asapd
			if err == nil && !stopped && (message.IsException() || message.Type == "error") {
				t.Errorf("the console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-read; quit(); stop() })
	b := browser{t, tab}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.tab, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// holds waits until an expression of JavaScript is true.
func (b browser) holds(expression string) {
	b.t.Helper()
	if _, err := realprom.Until(b.tab, 30*time.Second, expression, func() bool {
		holds, _ := chromedp.Run(b.tab, chromedp.Evaluate[bool]("Boolean("+expression+")")) // it fails while a page loads
		return holds
	}); err != nil {
		shown, _ := chromedp.Run(b.tab, chromedp.Evaluate[string](`document.body.innerText`))
		b.t.Fatalf("%v; the page has: %.2000s", err, shown)
	}
}

// run runs statements of JavaScript.
func (b browser) run(statements string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.tab, chromedp.Evaluate[bool](statements+"; true")); err != nil {
		b.t.Fatal(err)
	}
}

// has waits until the element with an id has a text.
func (b browser) has(id, text string) {
	b.t.Helper()
	b.holds(fmt.Sprintf(`document.getElementById(%q).textContent.includes(%q)`, id, text))
}

// try asks a query both ways, with the form filled in by a link's parameters.
func (b browser) try(query, parameters string) {
	b.t.Helper()
	b.run(fmt.Sprintf(`location.hash = %q`, "#/try?"+parameters+"&query="+url.QueryEscape(query)))
	b.holds(fmt.Sprintf(`document.getElementById('query').value === %q && !document.getElementById('result').textContent`, query))
	b.click("#ask")
}

// shows waits until the view has every text, and then takes its picture.
func (b browser) shows(picture string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.has("view", text)
	}
	if *screenshots == "" {
		return
	}
	image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, picture+".png"), image, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// running is a command of asapd that listens.
type running struct {
	url  string
	log  *syncBuffer
	stop func()
}

func startListening(t *testing.T, args ...string) running {
	t.Helper()
	address, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	r := running{url: "http://" + address, log: &syncBuffer{}}
	ctx, interrupt := context.WithCancel(context.WithoutCancel(t.Context()))
	var command sync.WaitGroup
	command.Go(func() { run(ctx, append(args, "--listen", address), r.log, r.log) })
	r.stop = func() {
		interrupt()
		command.Wait()
	}
	t.Cleanup(r.stop)
	waitFor(t, "a plan to be served", func() bool {
		_, err := realprom.Get(t.Context(), r.url+"/asap/api/plan")
		return err == nil
	})
	return r
}

func TestPageOfTheDemo(t *testing.T) {
	demo := startListening(t, "demo")
	b := newBrowser(t)
	b.do(chromedp.Navigate(demo.url + "/asap/"))
	b.holds(`document.querySelector('main svg')`)
	b.shows("demo-overview", "Measured on real requests", "Waiting saved", "43 of 43 requests", "What the plan expects", "What is shared")
	b.holds(`!document.querySelector('button.time')`) // the demo has timed every panel both ways
	b.click(`nav a[href="#/workload"]`)
	b.shows("demo-workload", "The workload")
	b.click(`a[href="#/query/request_rate"]`)
	b.shows("demo-query", "Candidate states", "without states, on average over 5 requests")
	b.click(`main a[href^="#/state/"]`)
	b.shows("demo-state", "What it holds", "sealed")
	b.click("#try-link")
	b.do(chromedp.SendKeys(chromedp.CSS("#query"), "sum by (service) (rate(http_requests_total[5m]))"))
	b.click("#ask")
	b.shows("demo-try", "Sourcestate", "Guaranteeexact", "asapdthe upstream")
	b.holds(`location.hash.includes('http_requests_total')`)

	b.run(`location.hash = '#/query/p99_by_route'`)
	b.click(`main a[href^="#/state/"]`)
	b.shows("demo-sql-state", "StatusFromToheld")
	b.run(`history.back()`)
	b.click(`main a[href^="#/try"]`)
	b.click("#ask")
	b.shows("demo-sql-try", "Sourcestate", "within the promised 1%", "/checkout")

	b.do(chromedp.EmulateViewport(375, 700))
	b.click(`nav a[href="#/"]`)
	b.shows("demo-phone", "Waiting saved")
	b.fitsAPhone()
}

// writtenPage plans a workload into an offline page, and opens that.
func writtenPage(t *testing.T, workload string) (b browser, size int64) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "plan.html")
	var log syncBuffer
	if run(t.Context(), []string{"plan", workload, "--html", file}, &log, &log) != done {
		t.Fatal(log.String())
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	b = newBrowser(t)
	b.do(chromedp.Navigate("file://" + file))
	return b, info.Size()
}

func TestPageKeepsTextAsText(t *testing.T) {
	const markup = `</script><img src=x onerror=alert(1)>{{script}}`
	file := filepath.Join(t.TempDir(), "w.yaml")
	text := `queries: [{name: '` + markup + `', promql: 'sum(rate(x{a="` + markup + `"}[5m]))', every: 10s, range: 6h}]`
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	b, _ := writtenPage(t, file)
	b.click(`nav a[href="#/workload"]`)
	b.click(`a[href^="#/query/"]`)
	b.shows("markup", "Candidate states", `x{a="`+markup+`"}`)
	if n, err := chromedp.Run(b.tab, chromedp.Evaluate[int](`document.images.length`)); err != nil || n != 0 {
		t.Errorf("the page has %d images, %v", n, err)
	}
}

func TestPageOfTheCorpus(t *testing.T) {
	b, size := writtenPage(t, sharedCorpus(t))
	if size > 3e6 {
		t.Errorf("the page has %d bytes", size)
	}
	loaded, _ := chromedp.Run(b.tab, chromedp.Evaluate[float64](`performance.getEntriesByType('navigation')[0].loadEventEnd`))
	t.Logf("%d bytes, loaded in %.0f ms", size, loaded)
	b.shows("corpus-overview", "What the plan expects", "What is shared")
	b.click("#theme")
	b.click(`nav a[href="#/workload"]`)
	b.shows("corpus-workload", "The workload")
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "node_cpu_seconds_total"))
	b.shows("corpus-search", "node_cpu_seconds_total")
	b.click(`a[href^="#/query/"]`)
	b.shows("corpus-query", "Candidate states")
	b.do(chromedp.EmulateViewport(375, 700))
	b.run(`location.hash = '#/workload?source=upstream'`)
	b.shows("corpus-phone", "The workload")
	b.fitsAPhone()
}
