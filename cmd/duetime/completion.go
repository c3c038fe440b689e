package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts ask the program itself, and so never go out of date. Where it offers nothing, they offer files.
var completionScripts = map[string]string{
	"bash": `_duetime() { COMPREPLY=($(duetime complete "${COMP_WORDS[@]:0:COMP_CWORD+1}")); }
complete -o default -F _duetime duetime`,

	"zsh": `(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
_duetime() { compadd -- $(duetime complete "${(@)words[1,CURRENT]}") || _files; }
compdef _duetime duetime`,

	"fish": `function __duetime; set -l begun (commandline -ct); duetime complete (commandline -opc) "$begun"; end
complete -c duetime -n 'count (__duetime) >/dev/null' -f -a '(__duetime)'`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return examples(`eval "$(duetime completion bash)"`, `eval "$(duetime completion zsh)"`, "duetime completion fish | source")
}

func (c completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

// completeCommand prints what the last of a line's words could become.
type completeCommand struct {
	Words []string `arg:""`
}

func (c completeCommand) Run(command *kong.Context) error {
	last := len(c.Words) - 1
	for _, offer := range offers(command.Model.Node, c.Words[:last], c.Words[last]) {
		if offer != "" && strings.HasPrefix(offer, c.Words[last]) {
			if _, err := fmt.Println(offer); err != nil {
				return err
			}
		}
	}
	return nil
}

// offers returns the commands, flags or choices that may follow words.
func offers(node *kong.Node, words []string, begun string) (names []string) {
	var previous string
	for _, previous = range words {
		named := func(child *kong.Node) bool { return child.Name == previous || slices.Contains(child.Aliases, previous) }
		if i := slices.IndexFunc(node.Children, named); i >= 0 {
			node = node.Children[i]
		}
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if previous == "--"+flag.Name && !flag.IsBool() {
			return flag.EnumSlice()
		}
		if begun != "" {
			names = append(names, "--"+flag.Name)
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			names = append(names, child.Name)
		}
	}
	for _, argument := range node.Positional {
		names = append(names, argument.EnumSlice()...)
	}
	return names
}
