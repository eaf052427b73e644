//go:build servers && unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/testkit/realprom"
)

var (
	savedFile    = regexp.MustCompile("(?s)Save this (?:one )?as `([^`]+)`:\n\n```\\w+\n(.*?)```")
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// These depend on the machine: times and sizes, and the last digits of a float, once it is quoted.
	figure     = regexp.MustCompile(`[\d.]+ ?(µs|ms|[KM]iB)`)
	lastDigits = regexp.MustCompile(`(\\\.\d{3})\d+`)
)

// shownAs returns what matches the output that the tutorial shows. An ellipsis stands for any lines.
func shownAs(output string) *regexp.Regexp {
	var pattern strings.Builder
	for _, word := range strings.Fields(figure.ReplaceAllString(output, "FIGURE")) {
		word = lastDigits.ReplaceAllString(regexp.QuoteMeta(word), `$1\d*`)
		pattern.WriteString(strings.NewReplacer("…", `(?s:.*)`, "FIGURE", `[\d.]+ ?\S+`).Replace(word) + `\s*`)
	}
	return regexp.MustCompile(`^\s*` + pattern.String() + `$`)
}

// TestTutorial builds asapd, and runs each of the tutorial's commands in a shell outside the checkout, with addresses of its own.
func TestTutorial(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile("../../docs/tutorial.md")
	must(err)
	text := string(written)
	for _, port := range []string{"9090", "9095", "9096"} {
		address, err := realprom.FreeAddress()
		must(err)
		text = strings.ReplaceAll(text, "127.0.0.1:"+port, address)
	}
	dir, programs := t.TempDir(), t.TempDir()
	prometheus, err := realprom.Binary("ASAPD_PROMETHEUS3")
	must(err)
	must(os.Symlink(prometheus, filepath.Join(programs, "prometheus")))
	_, err = realprom.Build(t.Context(), programs)
	must(err)
	for _, m := range savedFile.FindAllStringSubmatch(text, -1) {
		must(os.MkdirAll(filepath.Dir(filepath.Join(dir, m[1])), 0o700))
		must(os.WriteFile(filepath.Join(dir, m[1]), []byte(m[2]), 0o600))
	}
	shell := func(line string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "sh", "-c", line)
		command.Dir = dir
		command.Env = append(os.Environ(), "PATH="+programs+":"+os.Getenv("PATH"))
		return command
	}
	ran := 0
	for _, block := range consoleBlock.FindAllStringSubmatch(text, -1) {
		for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			ran++
			line, shown, _ := strings.Cut(step, "\n")
			if server, stays := strings.CutSuffix(line, " &"); stays {
				command := shell("exec " + server)
				must(command.Start())
				t.Cleanup(func() { _ = command.Wait() }) // the test's context kills it
				continue
			}
			var got []byte
			var failure error
			if _, err := realprom.Until(t.Context(), time.Minute, line, func() bool { // servers take a moment
				got, failure = shell(line).CombinedOutput()
				return failure == nil && shownAs(shown).Match(got)
			}); err != nil {
				t.Fatalf("$ %s\n%s(%v)\nthe tutorial shows:\n%s", line, got, failure, shown)
			}
		}
	}
	if want := strings.Count(text, "\n$ "); ran != want {
		t.Errorf("%d of %d commands were run", ran, want)
	}
}
