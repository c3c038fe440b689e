package web_test

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/duetime/duetime/internal/testing/check"
)

// A form is what a browser would send from a page when one of its buttons is pressed.
type form struct {
	by     console
	action string
	values url.Values
}

func attr(node *html.Node, name string) (value string, has bool) {
	if i := slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return node.Attr[i].Val, true
	}
	return "", false
}

func attrOf(node *html.Node, name string) string { value, _ := attr(node, name); return value }

func textOf(node *html.Node) (text string) {
	for child := range node.Descendants() {
		if child.Type == html.TextNode {
			text += child.Data
		}
	}
	return text
}

func elements(root *html.Node, tags ...string) []*html.Node {
	return slices.DeleteFunc(slices.Collect(root.Descendants()), func(n *html.Node) bool { return n.Type != html.ElementNode || !slices.Contains(tags, n.Data) })
}

func (r reply) page() *html.Node { return check.Must(html.Parse(strings.NewReader(r.body))) }

// find returns the element with an id.
func (r reply) find(id string) *html.Node {
	r.by.t.Helper()
	for node := range r.page().Descendants() {
		if attrOf(node, "id") == id {
			return node
		}
	}
	r.by.t.Fatalf("%s has no #%s:\n%s", r.to, id, r.body)
	return nil
}

// shows checks the text of the element with an id.
func (r reply) shows(id string, texts ...string) reply {
	r.by.t.Helper()
	check.Contains(r.by.t, "#"+id+" of "+r.to, strings.Join(strings.Fields(textOf(r.find(id))), " "), texts...)
	return r
}

// follow opens the page that a redirection leads to.
func (r reply) follow() reply {
	r.by.t.Helper()
	return r.by.send(http.MethodGet, r.is(http.StatusSeeOther).header.Get("Location"), "").is(200)
}

// form returns the page's first form that a button with this text submits.
func (r reply) form(button string) form {
	r.by.t.Helper()
	for _, node := range elements(r.page(), "form") {
		for _, b := range elements(node, "button") {
			if _, disabled := attr(b, "disabled"); textOf(b) == button && attrOf(b, "type") != "button" && !disabled {
				_, own, _ := strings.Cut(r.to, " ")
				f := form{r.by, cmp.Or(attrOf(node, "action"), own), url.Values{}}
				for _, control := range append(elements(node, "input", "select", "textarea"), b) {
					if name := attrOf(control, "name"); name != "" {
						f.values.Set(name, valueOf(control))
					}
				}
				return f
			}
		}
	}
	r.by.t.Fatalf("%s has no button %q:\n%s", r.to, button, r.body)
	return form{}
}

func valueOf(control *html.Node) string {
	if options := elements(control, "option"); len(options) > 0 {
		control = options[max(0, slices.IndexFunc(options, func(o *html.Node) bool { _, selected := attr(o, "selected"); return selected }))]
	}
	if value, has := attr(control, "value"); has {
		return value
	}
	return strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(textOf(control))
}

// with types names and values into the form's fields.
func (f form) with(fields ...string) form {
	f.by.t.Helper()
	f.values = maps.Clone(f.values)
	for i := 0; i < len(fields); i += 2 {
		check.True(f.by.t, f.values.Has(fields[i]), "the form of %s has no field %s", f.action, fields[i])
		f.values.Set(fields[i], fields[i+1])
	}
	return f
}

// has checks the names and values of the form's fields.
func (f form) has(fields ...string) form {
	f.by.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		check.Equal(f.by.t, "the field "+fields[i]+" of "+f.action, f.values.Get(fields[i]), fields[i+1])
	}
	return f
}

func (f form) submit() reply {
	return f.by.with("Content-Type", "application/x-www-form-urlencoded").send(http.MethodPost, f.action, f.values.Encode())
}
