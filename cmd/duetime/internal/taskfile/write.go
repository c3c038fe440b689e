package taskfile

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
)

// A Writer writes tasks in a form that [Read] gives back. It buffers, so call
// [Writer.Flush] at the end.
type Writer struct {
	out     *bufio.Writer // keeps its first error, which Write or Flush reports
	records *csv.Writer   // nil for JSON Lines
}

// NewJSONLinesWriter writes one object to a line. A payload keeps its bytes,
// except that line breaks between its tokens become spaces.
func NewJSONLinesWriter(w io.Writer) *Writer {
	return &Writer{out: bufio.NewWriter(w)}
}

// NewCSVWriter writes a header and one row to a task. A cell that a spreadsheet
// would run or rewrite starts with an apostrophe, which [Read] removes.
func NewCSVWriter(w io.Writer) *Writer {
	out := bufio.NewWriter(w)
	_, _ = out.WriteString("\uFEFF") // without it, Excel does not read the file as UTF-8
	writer := &Writer{out: out, records: csv.NewWriter(out)}
	_ = writer.writeRecord(func(f field) string { return f.name })
	return writer
}

// Write adds a task, given as the API shows it.
func (w *Writer) Write(taskJSON json.RawMessage) error {
	t, err := decodeTask(taskJSON)
	if err != nil {
		return fmt.Errorf("exporting a task: %w", err)
	}
	if w.records != nil {
		err = w.writeRecord(func(f field) string { return f.toCell(t) })
	} else {
		err = w.writeLine(t.encode(inputOnly))
	}
	if err != nil {
		return fmt.Errorf("exporting task %q: %w", t.text("key"), err)
	}
	return nil
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error {
	if w.records != nil {
		w.records.Flush()
	}
	return w.out.Flush()
}

func (w *Writer) writeRecord(cell func(field) string) error {
	var cells []string
	for _, f := range fields {
		if f.use != inputOnly {
			cells = append(cells, cell(f))
		}
	}
	return w.records.Write(cells)
}

func (w *Writer) writeLine(object []byte) error {
	for i, b := range object {
		if b == '\r' || b == '\n' {
			object[i] = ' '
		}
	}
	_, err := w.out.Write(append(object, '\n'))
	return err
}
