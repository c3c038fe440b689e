package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// escapeControls rewrites the characters with which text could steer a terminal or reorder a line.
func escapeControls(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func printable(text string) string {
	return escapeControls(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// notef writes to standard error, and leaves standard output to the data.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

// printJSON prints a value on one line. Once it is compact, any control is inside a string.
func printJSON(value json.RawMessage) error {
	var line bytes.Buffer
	if err := json.Compact(&line, value); err != nil {
		return err
	}
	_, err := fmt.Println(escapeControls(line.String(), func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return err
}

// cell returns a string's text, nothing for null, and any other value's JSON.
func cell(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return printable(text)
}

func newColumns() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

// printFields prints the fields that an object has values for, in the server's order.
func printFields(object json.RawMessage, except ...string) error {
	out, fields := newColumns(), json.NewDecoder(bytes.NewReader(object))
	if _, err := fields.Token(); err != nil {
		return err
	}
	for fields.More() {
		var value json.RawMessage
		name, err := fields.Token()
		if err := cmp.Or(err, fields.Decode(&value)); err != nil {
			return err
		}
		if text := cell(value); text != "" && !slices.Contains(except, fmt.Sprint(name)) {
			fmt.Fprintf(out, "%s\t%s\n", printable(fmt.Sprint(name)), text)
		}
	}
	return out.Flush()
}

// A table prints some fields of each object, or for scripts the whole of it.
type table struct {
	out    *tabwriter.Writer
	json   bool
	fields []string
	rows   int
}

func newTable(asJSON bool, fields ...string) *table {
	return &table{out: newColumns(), json: asJSON, fields: fields}
}

func (t *table) add(object json.RawMessage) error {
	t.rows++
	if t.json {
		return printJSON(object)
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(object, &values); err != nil {
		return err
	}
	if t.rows == 1 {
		fmt.Fprintln(t.out, strings.ToUpper(strings.Join(t.fields, "\t")))
	}
	cells := make([]string, len(t.fields))
	for i, field := range t.fields {
		cells[i] = cmp.Or(cell(values[field]), "-")
	}
	_, err := fmt.Fprintln(t.out, strings.Join(cells, "\t"))
	return err
}

func (t *table) flush() { _ = t.out.Flush() } // There is nowhere left to report a failure.

// examples formats a command's examples for its help.
func examples(lines ...string) string { return "Examples:\n\n\t" + strings.Join(lines, "\n\t") }

func printTable[T any](asJSON bool, items []T, fields ...string) error {
	table := newTable(asJSON, fields...)
	defer table.flush()
	for _, item := range items {
		if err := table.add(encode(item)); err != nil {
			return err
		}
	}
	return nil
}

// describeEvent puts an event of a log's stream into words.
func describeEvent(event string, data json.RawMessage) (string, error) {
	var e struct {
		At, Level, Text, Message, State string
		Lines                           int
		Percent                         float64
	}
	err := json.Unmarshal(data, &e)
	switch event {
	case "dropped":
		return fmt.Sprintf("(%d lines were not kept)", e.Lines), err
	case "progress":
		return fmt.Sprintf("%.0f%% %s", e.Percent, e.Message), err
	case "end":
		return "ended " + e.State, err
	}
	return fmt.Sprintf("%s %-5s %s", e.At, e.Level, e.Text), err
}
