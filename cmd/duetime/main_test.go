package main

import "testing"

func TestHelpAndVersionNeedNoServer(t *testing.T) {
	sh := newShell(t)
	sh.run().says("doctor", "schedule")
	sh.run("--version").says("duetime ")
	sh.run("task", "add", "--help").says("Examples:", "--delay")
}

// The flags of a subcommand, such as task add, describe one request and are no settings.
func TestEverySettingHasAVariable(t *testing.T) {
	for _, command := range newParser().Model.Children {
		for _, flag := range command.Flags {
			if len(flag.Envs) == 0 {
				t.Errorf("%s --%s has no variable", command.Name, flag.Name)
			}
		}
	}
}
