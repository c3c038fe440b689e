package releases

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

// goNames lists the exported declarations of every public package, and every command, flag and variable.
func goNames(t *testing.T) (names []string) {
	check.OK(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && (entry.Name() == "internal" || entry.Name() == "bench" || entry.Name() == ".git") {
			return cmp.Or(err, fs.SkipDir)
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return err
		}
		names = append(names, flagNames(file)...)
		if file.Name.Name != "main" && ast.FileExports(file) {
			for _, name := range declared(file) {
				names = append(names, "go "+strings.TrimPrefix(filepath.Dir(path), root+"/")+": "+name)
			}
		}
		return nil
	}))
	return names
}

func flagNames(file *ast.File) (names []string) {
	for node := range ast.Preorder(file) {
		field, isField := node.(*ast.Field)
		if !isField || field.Tag == nil || len(field.Names) == 0 {
			continue
		}
		text, _ := strconv.Unquote(field.Tag.Value)
		if tag := reflect.StructTag(text); tag.Get("help") != "" {
			names = append(names, strings.Join(strings.Fields("cli "+field.Names[0].Name+" "+tag.Get("name")+" "+tag.Get("env")), " "))
		}
	}
	return names
}

func declared(file *ast.File) (names []string) {
	for node := range ast.Preorder(file) { // Parameters may be renamed.
		if function, isFunc := node.(*ast.FuncType); isFunc {
			unname(function.Params)
			unname(function.Results)
		}
	}
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			name := d.Name.Name
			if d.Recv != nil {
				name = types.ExprString(d.Recv.List[0].Type) + "." + name
			}
			if ast.IsExported(strings.TrimPrefix(name, "*")) {
				names = append(names, name+" "+types.ExprString(d.Type))
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				names = append(names, specified(d.Tok, spec)...)
			}
		}
	}
	return names
}

func unname(list *ast.FieldList) {
	if list == nil {
		return
	}
	var fields []*ast.Field
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			fields = append(fields, &ast.Field{Type: field.Type})
		}
	}
	list.List = fields
}

func specified(keyword token.Token, spec ast.Spec) (names []string) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for i, name := range s.Names {
			line := keyword.String() + " " + name.Name
			if keyword == token.CONST && i < len(s.Values) {
				line += " = " + types.ExprString(s.Values[i])
			}
			names = append(names, line)
		}
	case *ast.TypeSpec:
		structure, isStruct := s.Type.(*ast.StructType)
		if !isStruct { // An interface may not even grow.
			return []string{"type " + s.Name.Name + " " + types.ExprString(s.Type)}
		}
		names = []string{"type " + s.Name.Name + " struct"}
		for _, field := range structure.Fields.List {
			if len(field.Names) == 0 {
				names = append(names, s.Name.Name+" embeds "+types.ExprString(field.Type))
			}
			for _, name := range field.Names {
				names = append(names, s.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
			}
		}
	}
	return names
}
