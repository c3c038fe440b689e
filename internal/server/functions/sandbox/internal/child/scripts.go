package child

import (
	"embed"
	"io/fs"
	"path"
	"strings"
	"sync"

	"modernc.org/quickjs"

	"github.com/duetime/duetime/internal/server/functions/sandbox/internal/wire"
)

//go:embed js
var files embed.FS

// A script is one expression. It is compiled at its first use, and evaluated anew in each run's own engine.
type script struct{ bytecode func() ([]byte, error) }

func newScript(text string) *script {
	return &script{sync.OnceValues(func() ([]byte, error) {
		vm, err := quickjs.NewVM()
		if err != nil {
			return nil, err
		}
		defer vm.Close()
		return vm.Compile(text, quickjs.EvalGlobal)
	})}
}

func functionScript(code string) *script {
	return newScript(strings.Repeat("\n", wire.FirstLine) + code)
}

func (s *script) evaluate(vm *quickjs.VM) (quickjs.Value, error) {
	bytecode, err := s.bytecode()
	if err != nil {
		return quickjs.UndefinedValue, err
	}
	return vm.EvalBytecodeValue(bytecode)
}

// parts are the files of js, by name. A run pays only for those that its code uses.
type parts map[string]*script

func newParts() parts {
	all := parts{}
	names, _ := fs.Glob(files, "js/*.js") // The pattern is valid, and the files are in the program.
	for _, name := range names {
		text, _ := files.ReadFile(name)
		part, start := strings.TrimSuffix(path.Base(name), ".js"), `"use strict"; globalThis.__part =`
		if part == "core" {
			start = `"use strict";`
		}
		all[part] = newScript(start + string(text))
	}
	return all
}
