//go:build servers

package main

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
			if err == nil && (message.IsException() || message.Type == "error") {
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

// shows waits until the view has every text, and then takes its picture.
func (b browser) shows(picture string, texts ...string) {
	b.t.Helper()
	var shown string
	for _, text := range texts {
		if _, err := realprom.Until(b.tab, 30*time.Second, text, func() bool {
			shown, _ = chromedp.Run(b.tab, chromedp.Evaluate[string](`document.getElementById('view').textContent`))
			return strings.Contains(shown, text)
		}); err != nil {
			b.t.Fatalf("%v; the page has: %.2000s", err, shown)
		}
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

func TestPageOfTheDemo(t *testing.T) {
	address, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	var log syncBuffer
	ctx, interrupt := context.WithCancel(context.WithoutCancel(t.Context()))
	exited := make(chan int)
	go func() { exited <- run(ctx, []string{"demo", "--listen", address}, &log, &log) }()
	t.Cleanup(func() { interrupt(); <-exited })
	waitFor(t, "the demo to serve", func() bool { return log.count("/asap/") > 0 })

	b := newBrowser(t)
	b.do(chromedp.Navigate("http://" + address + "/asap/"))
	b.click("#measure")
	b.shows("demo-overview", "What you gain", "What is shared", "over 8 queries, as this browser saw it")
	b.click(`nav a[href="#/workload"]`)
	b.shows("demo-workload", "The workload")
	b.click(`a[href="#/query/0"]`)
	b.shows("demo-query", "Candidate states", "Try it both ways")
	b.click(`main a[href^="#/state/"]`)
	b.shows("demo-state", "What it holds", "sealed")
	b.click("#try-link")
	b.do(chromedp.SendKeys(chromedp.CSS("#query"), "sum by (service) (rate(http_requests_total[5m]))"))
	b.click("#ask")
	b.shows("demo-try", "Sourcestate", "Guaranteeexact", "The thin lines")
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
	b.click(`a[href="#/query/0"]`)
	b.shows("markup", "Candidate states", `x{a="`+markup+`"}`)
	if n, err := chromedp.Run(b.tab, chromedp.Evaluate[int](`document.images.length`)); err != nil || n != 0 {
		t.Errorf("the page has %d images, %v", n, err)
	}
}

func TestPageOfTheCorpus(t *testing.T) {
	const corpus = "../../../shared/corpus"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip("../shared/corpus is absent")
	}
	b, size := writtenPage(t, corpus)
	if size > 3e6 {
		t.Errorf("the page has %d bytes", size)
	}
	loaded, _ := chromedp.Run(b.tab, chromedp.Evaluate[float64](`performance.getEntriesByType('navigation')[0].loadEventEnd`))
	t.Logf("%d bytes, loaded in %.0f ms", size, loaded)
	b.shows("corpus-overview", "What you gain", "What is shared")
	b.click("#theme")
	b.click(`nav a[href="#/workload"]`)
	b.shows("corpus-workload", "The workload")
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "node_cpu_seconds_total"))
	b.shows("corpus-search", "node_cpu_seconds_total")
	b.click(`a[href^="#/query/"]`)
	b.shows("corpus-query", "Candidate states")
}
