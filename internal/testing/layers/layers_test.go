// Package layers holds the direction of imports between folders, which docs/architecture.md describes.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

const module = "github.com/duetime/duetime/"

// layers are the folders from the top down. Code may import only from its own layer and those
// below, but of folders that share a layer, only those that are joined by + may import each other.
var layers = []string{
	"cmd/bench",
	"internal/testing",
	"cmd/duetime",
	"app",
	"handlers web",
	"internal/server+app/request",
	"app/orders app/tokens",
	"jobs",
	"db",
	"internal",
}

// A position is a layer, and a group of folders within it.
type position struct{ layer, group int }

// positionOf goes by the longest listed folder that holds a package.
func positionOf(pkg string) (at position, found bool) {
	longest := 0
	for layer, groups := range layers {
		for group, folders := range strings.Fields(groups) {
			for folder := range strings.SplitSeq(folders, "+") {
				if strings.HasPrefix(pkg+"/", folder+"/") && len(folder) > longest {
					at, found, longest = position{layer, group}, true, len(folder)
				}
			}
		}
	}
	return at, found
}

func mayImport(from, to string) bool {
	importer, listed := positionOf(from)
	imported, listedToo := positionOf(to)
	return listed && listedToo && (importer == imported || importer.layer < imported.layer)
}

func TestImportsRunOneWay(t *testing.T) {
	root, edges := os.DirFS("../../.."), 0
	check.OK(t, fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "node_modules", "testdata", "docs"}, entry.Name()) {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source := check.Must(parser.ParseFile(token.NewFileSet(), file, check.Must(fs.ReadFile(root, file)), parser.ImportsOnly))
		for _, spec := range source.Imports {
			if imported, ours := strings.CutPrefix(check.Must(strconv.Unquote(spec.Path.Value)), module); ours {
				if edges++; !mayImport(path.Dir(file), imported) {
					t.Errorf("%s may not import %s", file, imported)
				}
			}
		}
		return nil
	}))
	check.Equal(t, "whether imports were found", edges > 0, true)
}

func TestTheRuleRefusesEachWrongDirection(t *testing.T) {
	for _, wrong := range [][2]string{
		{"jobs/schedule", "internal/server/xxljob/registry"}, {"internal/auth", "jobs"}, {"internal/server/apply", "handlers"},
		{"handlers", "web"}, {"app/orders", "app/request"}, {"app", "internal/testing/check"}, {"unlisted", "jobs"},
	} {
		check.Equal(t, "whether "+wrong[0]+" may import "+wrong[1], mayImport(wrong[0], wrong[1]), false)
	}
}
