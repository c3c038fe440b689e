package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs/when"
)

//go:embed templates static zh.json
var files embed.FS

// load parses each page's template together with those that they share.
func (s *site) load() error {
	names, err := fs.Glob(files, "templates/*.html")
	if err != nil {
		return err
	}
	s.templates = map[string]*template.Template{}
	for _, name := range names {
		page, err := template.New("").Funcs(s.funcs(new(visit))).ParseFS(files, "templates/*.tmpl", name)
		if err != nil {
			return err
		}
		s.templates[strings.TrimSuffix(path.Base(name), ".html")] = page
	}
	digest := sha256.New()
	for _, name := range []string{"static/console.css", "static/console.js", "static/function.js", "static/codemirror.js", "static/icons.svg"} {
		content, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		digest.Write(content)
	}
	s.version = hex.EncodeToString(digest.Sum(nil)[:4])
	messages, err := files.ReadFile("zh.json")
	if err != nil {
		return err
	}
	return json.Unmarshal(messages, &s.chinese)
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=86400") // Links to them carry their version.
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}

// funcs are what a template may call. They are bound to one visit.
func (s *site) funcs(v *visit) template.FuncMap {
	return template.FuncMap{
		"t": v.t, "word": v.word, "instant": v.instant, "relative": v.relative, "until": v.until,
		"zone": v.zoneLabel, "weekday": v.weekday,
		"brief": brief, "duration": when.FormatDuration, "number": number, "counted": counted, "money": money,
		"lateness": lateness, "iso": when.FormatInstant, "typed": v.field,
		"list":   func(items ...string) []string { return items },
		"url":    func(path string, query ...string) string { return s.prefix + link(path, query...) },
		"static": func(file string) string { return s.prefix + link("/static/"+file, "v", s.version) },
		// here is this page's URL with one value changed, back at the start of its list.
		"here": func(name, value string) string {
			query := v.URL.Query()
			query.Del("cursor")
			query.Del("changed")
			if query.Set(name, value); value == "" {
				query.Del(name)
			}
			return strings.TrimSuffix(s.prefix+v.URL.Path+"?"+query.Encode(), "?")
		},
		"token":      func() tokens.Token { return v.token },
		"mayWrite":   func() bool { return v.may(writing) },
		"mayAdmin":   func() bool { return v.may(administering) },
		"seeCluster": func() bool { return v.may(readingCluster) },
		"seeOrders":  func() bool { return s.Shop != nil && v.may(readingCluster) },
	}
}

func (s *site) render(v *visit, page view) {
	if page.goTo != "" {
		http.Redirect(v.w, v.Request, s.prefix+page.goTo, http.StatusSeeOther)
		return
	}
	frame := struct {
		view
		Language, Theme, Zone, Path string
	}{page, v.language, v.theme, v.zone.String(), v.URL.RequestURI()}
	var html bytes.Buffer
	bound, err := s.templates[page.template].Clone()
	if err == nil {
		err = bound.Funcs(s.funcs(v)).ExecuteTemplate(&html, "layout", frame)
	}
	if err != nil {
		s.Logger.Error("console page could not be drawn", "template", page.template, "error", err)
		http.Error(v.w, "the page could not be drawn: see the server's log", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(request.Status(page.Problem))
	_, _ = html.WriteTo(v.w) // The browser has gone.
}
