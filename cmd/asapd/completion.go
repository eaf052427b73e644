package main

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/alecthomas/kong"
)

// release is set by the linker in a release.
var release string

func versionText() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return "asapd " + info.Main.Version
	}
	return "asapd " + release
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string { return "Example:\n\n    source <(asapd completion bash)" }

func (c *completionCommand) Run(p *process, k *kong.Context) error {
	script := bashCompletion(k.Model.Children)
	switch c.Shell {
	case "zsh":
		script = "autoload -U +X compinit bashcompinit && compinit && bashcompinit\n" + script
	case "fish":
		script = fishCompletion(k.Model.Children)
	}
	_, err := fmt.Fprint(p.stdout, script)
	return err
}

func choices(v *kong.Value) string { return strings.TrimSpace(strings.ReplaceAll(v.Enum, ",", " ")) }

// bashCompletion offers commands, flags and their choices, and leaves the rest to file names.
func bashCompletion(commands []*kong.Node) string {
	var names []string
	var cases strings.Builder
	for _, c := range commands {
		names = append(names, c.Name)
		words := []string{"--help"}
		for _, f := range c.Flags {
			if words = append(words, "--"+f.Name); f.Enum != "" {
				fmt.Fprintf(&cases, "\t\"%s --%s \"*) words=%q ;;\n", c.Name, f.Name, choices(f.Value))
			}
		}
		fmt.Fprintf(&cases, "\t\"%s \"*\" -\"*) words=%q ;;\n", c.Name, strings.Join(words, " "))
		if len(c.Positional) > 0 && c.Positional[0].Enum != "" {
			fmt.Fprintf(&cases, "\t\"%s \"*) words=%q ;;\n", c.Name, choices(c.Positional[0]))
		}
	}
	return fmt.Sprintf(`_asapd() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} words=
	# bash splits --flag=value into three words.
	[ "$word" = = ] && word=
	[ "$before" = = ] && before=${COMP_WORDS[COMP_CWORD-2]}
	[ "$COMP_CWORD" = 1 ] && words=%q
	case "${COMP_WORDS[1]} $before $word" in
%s	esac
	COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _asapd asapd
`, strings.Join(append(names, "--help", "--version"), " "), &cases)
}

func fishCompletion(commands []*kong.Node) string {
	quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'" }
	var script strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&script, "complete -c asapd -f -n __fish_use_subcommand -a %s -d %s\n", c.Name, quote(c.Help))
		for _, f := range c.Flags {
			fmt.Fprintf(&script, "complete -c asapd -n '__fish_seen_subcommand_from %s' -l %s -d %s", c.Name, f.Name, quote(f.Help))
			if f.Enum != "" {
				fmt.Fprint(&script, " -x -a ", quote(choices(f.Value)))
			} else if !f.IsBool() {
				fmt.Fprint(&script, " -r")
			}
			fmt.Fprintln(&script)
		}
	}
	return script.String()
}
