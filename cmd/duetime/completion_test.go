package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

// Each script loads the completions as the manual says, and prints what its argument's last word could become.
const (
	tryBash = `
		eval "$(duetime completion bash)"
		read -ra COMP_WORDS <<<"$1"
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		_duetime
		echo "${COMPREPLY[*]}"`
	// Completion needs a terminal. The quotes keep the echo of the first line from being taken for the result.
	tryZsh = `
		zmodload zsh/zpty
		zpty z zsh -f -i
		zpty -w z 'eval "$(duetime completion zsh)"; show() { print "<""<${${(z)BUFFER}[-1]}>"">"; }; zle -N show; bindkey "^G" show'
		zpty -wn z "$1"$'\t\a'
		zpty -r z out '*<<*>>*'
		print -r -- "${${out##*<<}%%>>*}"`
	tryFish = `duetime completion fish | source; complete -C $argv[1]`
)

func TestShellsCompleteCommandsFlagsAndChoices(t *testing.T) {
	for name, args := range map[string][]string{
		"bash": {"-c", tryBash, "bash"}, "zsh": {"-f", "-c", tryZsh, "zsh"}, "fish": {"--no-config", "-c", tryFish},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			check.Program(t, name)
			check.OK(t, os.Symlink(sh.command().Path, filepath.Join(sh.dir, "duetime")))
			sh.write("tasks.csv", "") // must not be offered beside the command task
			sh = sh.with("HOME="+t.TempDir(), "PATH="+sh.dir+":"+os.Getenv("PATH"))
			for line, want := range map[string]string{
				"ta": "task", "task list --json --sta": "--state", "schedule add s --cr": "--cron",
				"token create t --scope w": "write", "completion z": "zsh",
			} {
				check.Equal(t, "the completion of "+line, strings.TrimSpace(sh.other(name, append(args, "duetime "+line)...)), want)
			}
		})
	}
}

// other runs another program, and returns all that it prints.
func (sh shell) other(name string, args ...string) string {
	command := sh.command()
	command.Path, _ = exec.LookPath(name)
	command.Args = append([]string{name}, args...)
	return check.Output(sh.t, command)
}
