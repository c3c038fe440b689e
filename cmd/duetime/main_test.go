package main

import (
	"slices"
	"testing"
)

func TestHelpAndVersionNeedNoServer(t *testing.T) {
	sh := newShell(t)
	sh.run().says("doctor", "schedule")
	sh.run("--version").says("duetime ")
	sh.run("task", "add", "--help").says("Examples:", "--delay")
}

// The flags of a subcommand, such as task add, describe one request and are no settings. So do these.
func TestEverySettingHasAVariable(t *testing.T) {
	ofOneRequest := map[string][]string{"apply": {"file", "dry-run", "prune"}, "dump": {"file", "force"}, "migrate": {"now"}}
	for _, command := range newParser().Model.Children {
		for _, flag := range command.Flags {
			if len(flag.Envs) == 0 && !slices.Contains(ofOneRequest[command.Name], flag.Name) {
				t.Errorf("%s --%s has no variable", command.Name, flag.Name)
			}
		}
	}
}
