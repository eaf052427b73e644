// Command asapd plans monitoring workloads and answers them from summary states.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/asapd/asapd/internal/command/setup"
)

type commands struct {
	Demo       demoCommand       `cmd:"" help:"Show the speed-up on generated data, with no server, file or network."`
	Serve      serveCommand      `cmd:"" help:"Stand in front of a Prometheus and answer its dashboards from states."`
	Plan       planCommand       `cmd:"" help:"Choose the states for a workload, and say what they gain."`
	Explain    explainCommand    `cmd:"" help:"Show what each stage makes of some queries."`
	Query      queryCommand      `cmd:"" help:"Run one query on the engine."`
	Run        runCommand        `cmd:"" help:"Answer each query of a workload once, through shared states, into files."`
	Export     exportCommand     `cmd:"" help:"Write the plan for another engine to run."`
	Calibrate  calibrateCommand  `cmd:"" help:"Fit the planner's cost constants to this machine and an upstream."`
	Completion completionCommand `cmd:"" help:"Print a script that completes commands and flags in a shell."`

	Version kong.VersionFlag `help:"Print the version."`
}

// process is what a command runs in.
type process struct {
	ctx            context.Context //nolint:containedctx // kong passes one value to each command
	stdout, stderr io.Writer
}

// usageError is a mistake in how asapd was called.
type usageError struct{ error }

func usage(text string) error { return usageError{errors.New(text)} }

// The exit statuses.
const (
	done       = 0
	failed     = 1
	wrongUsage = 2
)

var password = regexp.MustCompile(`(://?[^\s:/@]*:)\S*(@)|([?&]password=)[^\s&]*`)

// withoutPasswords is for an error that repeats a DSN which was given in the wrong place.
func withoutPasswords(err error) string { return password.ReplaceAllString(err.Error(), "$1$3***$2") }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	exited := -1
	parser := kong.Must(&commands{}, kong.Name("asapd"), kong.Writers(stdout, stderr), kong.Exit(func(status int) { exited = status }),
		kong.Description("An approximate-query planner for monitoring workloads."), kong.WithHyphenPrefixedParameters(true),
		kong.Vars{"version": versionText(), "targets": targetNames()}, kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	chosen, err := parser.Parse(args)
	if exited >= 0 {
		return exited
	}
	if err != nil {
		err = usageError{err}
	} else {
		err = chosen.Run(&process{ctx, stdout, stderr})
	}
	switch {
	case err == nil:
		return done
	case errors.As(err, &usageError{}), errors.As(err, &setup.OptionError{}):
		fmt.Fprintf(stderr, "asapd: %s\nSee asapd --help.\n", withoutPasswords(err))
		return wrongUsage
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "asapd: interrupted")
	default:
		fmt.Fprintf(stderr, "asapd: %s\n", withoutPasswords(err))
	}
	return failed
}
