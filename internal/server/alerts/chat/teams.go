package chat

import "strings"

// teamsMessage holds one Adaptive Card.
type teamsMessage struct {
	Type        string       `json:"type"`
	Attachments []attachment `json:"attachments"`
}

type attachment struct {
	ContentType string `json:"contentType"`
	Content     card   `json:"content"`
}

type card struct {
	Schema  string    `json:"$schema"`
	Type    string    `json:"type"`
	Version string    `json:"version"`
	Body    []element `json:"body"`
}

type element struct {
	Type    string    `json:"type"`
	Text    string    `json:"text,omitempty"`
	Weight  string    `json:"weight,omitempty"`
	Wrap    bool      `json:"wrap,omitempty"`
	Inlines []element `json:"inlines,omitempty"`
}

// teamsMessageOf puts the details in text runs, in which Markdown is not read.
func teamsMessageOf(summary, details string) teamsMessage {
	body := []element{{Type: "TextBlock", Text: summary, Weight: "bolder", Wrap: true}}
	for line := range strings.FieldsFuncSeq(details, func(r rune) bool { return r == '\n' }) {
		body = append(body, element{Type: "RichTextBlock", Inlines: []element{{Type: "TextRun", Text: line}}})
	}
	return teamsMessage{Type: "message", Attachments: []attachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content:     card{Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2", Body: body},
	}}}
}
