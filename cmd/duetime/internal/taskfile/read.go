package taskfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/duetime/duetime/jobs"
)

// maxRowBytes has room for the largest body with every byte of it escaped.
const maxRowBytes = 2 << 20

var (
	errTooLong = fmt.Errorf("longer than %d MiB", maxRowBytes>>20)
	errNotUTF8 = errors.New(`not valid UTF-8: save the file as UTF-8 (in a spreadsheet, "CSV UTF-8")`)
)

// A Row is one task of a file.
type Row struct {
	Line     int  // where the task starts, from 1
	Finished bool // by the state that it was exported in
	task     task
}

// Request returns the row as a request that takes no key that a stored task
// has, in the given zone unless the row names its own. Send it as it is:
// json.Marshal would change the payload's bytes.
func (r Row) Request(timezone string) json.RawMessage {
	t := maps.Clone(r.task)
	t["on_conflict"] = quote(string(jobs.Once))
	if timezone != "" && t.text("timezone") == "" {
		t["timezone"] = quote(timezone)
	}
	return t.encode(readOnly)
}

// A LineError is a fault in one row, which leaves the other rows readable.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Read yields the tasks in r, which is JSON Lines if it starts with a brace and
// CSV otherwise. It goes on after a [*LineError]. Any other error means that the
// rest of the file could not be read, and is the last thing yielded.
func Read(r io.Reader) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		in := &lines{r: bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxRowBytes)}
		first, err := in.next()
		switch {
		case errors.Is(err, io.EOF):
		case err != nil && !errors.Is(err, errTooLong):
			yield(Row{}, err)
		case bytes.HasPrefix(bytes.TrimSpace(first), []byte("{")):
			in.again = true
			readJSONLines(in, yield)
		default:
			in.again = true
			readCSV(in, yield)
		}
	}
}

func readJSONLines(in *lines, yield func(Row, error) bool) {
	for {
		line, err := in.next()
		if err != nil && !errors.Is(err, errTooLong) {
			if !errors.Is(err, io.EOF) {
				yield(Row{}, err)
			}
			return
		}
		var row Row
		if err == nil {
			row, err = jsonRow(line, in.number)
		}
		if err != nil {
			err = &LineError{in.number, err}
		}
		if !yield(row, err) {
			return
		}
	}
}

func jsonRow(line []byte, number int) (Row, error) {
	if !utf8.Valid(line) {
		return Row{}, errNotUTF8
	}
	t, err := decodeTask(line)
	if err != nil {
		return Row{}, err
	}
	return t.row(number)
}

// lines reads and counts lines, holding no more than r's buffer.
type lines struct {
	r      *bufio.Reader
	number int  // of the line last returned
	again  bool // next is to return that line once more
	line   []byte
	err    error
}

// next returns the next line that is not blank, valid until the following call.
// An overlong line gives its start and errTooLong.
func (l *lines) next() ([]byte, error) {
	if l.again {
		l.again = false
		return l.line, l.err
	}
	for {
		unfinished := errors.Is(l.err, errTooLong)
		if !unfinished {
			l.number++
		}
		l.line, l.err = l.r.ReadSlice('\n')
		switch {
		case errors.Is(l.err, bufio.ErrBufferFull):
			l.err = errTooLong
		case errors.Is(l.err, io.EOF) && len(l.line) > 0:
			l.err = nil
		case l.err != nil:
			return nil, fmt.Errorf("reading line %d: %w", l.number, l.err)
		}
		if !unfinished && (l.err != nil || len(bytes.TrimSpace(l.line)) > 0) {
			return l.line, l.err
		}
	}
}
