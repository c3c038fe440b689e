package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return examples(`eval "$(duetime completion bash)"`, "duetime completion fish | source")
}

// Run prints a script that asks the program itself, and so never goes out of date.
func (c completionCommand) Run() error {
	_, err := fmt.Println(map[string]string{
		"bash": `_duetime() { COMPREPLY=($(duetime complete "${COMP_WORDS[@]:0:COMP_CWORD+1}")); }` + "\ncomplete -o default -F _duetime duetime",
		"zsh":  `_duetime() { compadd -- $(duetime complete "${(@)words[1,CURRENT]}") || _files; }` + "\ncompdef _duetime duetime",
		"fish": `complete -c duetime -a '(duetime complete (commandline -opc) (commandline -ct | string collect --allow-empty))'`,
	}[c.Shell])
	return err
}

// completeCommand prints the commands or flags that the last of a line's words could become.
type completeCommand struct {
	Words []string `arg:""`
}

func (c completeCommand) Run(command *kong.Context) error {
	node, begun := command.Model.Node, c.Words[len(c.Words)-1]
	for _, word := range c.Words[:len(c.Words)-1] {
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	var offers strings.Builder
	for _, child := range node.Children {
		if !child.Hidden && strings.HasPrefix(child.Name, begun) {
			fmt.Fprintln(&offers, child.Name)
		}
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if begun != "" && strings.HasPrefix("--"+flag.Name, begun) {
			fmt.Fprintln(&offers, "--"+flag.Name)
		}
	}
	_, err := fmt.Print(offers.String())
	return err
}
