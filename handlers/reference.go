package handlers

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
)

var (
	//go:embed reference.html
	referenceTemplate string
	//go:embed reference_guide.html
	guideTemplate string
	//go:embed reference.css
	referenceStyle string
)

// A section is the operations that share a tag.
type section struct {
	Tag        string
	Operations []*huma.Operation
}

// serveReference shows a guide to a first callback, and then the OpenAPI document, as one page that loads nothing else.
func (a *api) serveReference(engine *gin.Engine, spec *huma.OpenAPI) {
	page := sync.OnceValue(func() []byte { return a.reference(spec) })
	hash := sha256.Sum256([]byte(referenceStyle))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	engine.GET("/docs", func(c *gin.Context) {
		c.Header("Content-Security-Policy", policy)
		c.Header("X-Content-Type-Options", "nosniff")
		c.Data(http.StatusOK, "text/html; charset=utf-8", page())
	})
}

func (a *api) reference(spec *huma.OpenAPI) []byte {
	var page bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{
		"base":  path.Base,
		"has":   slices.Contains[[]string],
		"style": func() template.CSS { return template.CSS(referenceStyle) }, //nolint:gosec // It is our own file.
		"quote": shellQuote,
	}).Parse(guideTemplate+referenceTemplate)).Execute(&page, struct {
		URL      string
		Sections []section
		Schemas  map[string]*huma.Schema
	}{a.publicURL(), sectionsOf(spec), spec.Components.Schemas.Map()})
	if err != nil {
		panic(fmt.Errorf("write the API reference: %w", err)) // It is made of this package's types alone.
	}
	return page.Bytes()
}

// publicURL is where callers reach the API, for the guide's examples.
func (a *api) publicURL() string {
	return cmp.Or(strings.TrimSuffix(a.Reports.URL, ReportPath), "http://localhost:8080")
}

// shellQuote makes text one word that a shell does not expand, since the examples are pasted into one.
func shellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// sectionsOf groups the operations by tag, with tasks first.
func sectionsOf(document *huma.OpenAPI) []section {
	byTag := map[string][]*huma.Operation{}
	for _, name := range slices.Sorted(maps.Keys(document.Paths)) {
		item := document.Paths[name]
		for _, op := range []*huma.Operation{item.Post, item.Put, item.Get, item.Patch, item.Delete} {
			if op != nil {
				byTag[op.Tags[0]] = append(byTag[op.Tags[0]], op)
			}
		}
	}
	leading := []string{"tasks", "batch", "bulk", "groups", "endpoints", "reports", "schedules", "cron", "orders", "products"}
	rank := func(tag string) uint { return uint(slices.Index(leading, tag)) } //nolint:gosec // The others wrap round to the end.
	var sections []section
	for _, tag := range slices.Sorted(maps.Keys(byTag)) {
		sections = append(sections, section{tag, byTag[tag]})
	}
	slices.SortStableFunc(sections, func(a, b section) int { return cmp.Compare(rank(a.Tag), rank(b.Tag)) })
	return sections
}
