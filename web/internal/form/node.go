package form

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// ByID returns an element of a page, or nil.
func ByID(page *html.Node, id string) *html.Node {
	for node := range page.Descendants() {
		if attr(node, "id") == id {
			return node
		}
	}
	return nil
}

// SetText replaces all that an element holds.
func SetText(element *html.Node, text string) {
	for element.FirstChild != nil {
		element.RemoveChild(element.FirstChild)
	}
	element.AppendChild(&html.Node{Type: html.TextNode, Data: text})
}

// ownText returns the text with which an element starts.
func ownText(element *html.Node) string {
	if first := element.FirstChild; first != nil && first.Type == html.TextNode {
		return strings.TrimSpace(first.Data)
	}
	return ""
}

func index(node *html.Node, name string) int {
	return slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func has(node *html.Node, name string) bool { return index(node, name) >= 0 }

func attr(node *html.Node, name string) string {
	if i := index(node, name); i >= 0 {
		return node.Attr[i].Val
	}
	return ""
}

func set(node *html.Node, name, value string) {
	if i := index(node, name); i >= 0 {
		node.Attr[i].Val = value
	} else {
		node.Attr = append(node.Attr, html.Attribute{Key: name, Val: value})
	}
}
