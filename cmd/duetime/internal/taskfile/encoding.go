package taskfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errNotUTF8 = errors.New(`not valid UTF-8: name the file's encoding, as in --encoding gbk, or save it as UTF-8 (in a spreadsheet, "CSV UTF-8")`)

// An Encoding is a file's character set. The zero value is UTF-8. A byte order
// mark at the start of the file overrides it.
type Encoding struct {
	name    string
	charset encoding.Encoding // nil for UTF-8, whose bytes must reach the check unrepaired
}

// EncodingNamed returns the encoding that browsers know by that name.
func EncodingNamed(name string) (Encoding, error) {
	charset, err := htmlindex.Get(name)
	if err != nil {
		return Encoding{}, fmt.Errorf("%.40q is not a known encoding, such as utf-8, gbk, gb18030, big5, shift_jis, euc-kr, windows-1252 or utf-16le", name)
	}
	if charset == unicode.UTF8 {
		return Encoding{}, nil
	}
	return Encoding{name, charset}, nil
}

// Decode returns r in UTF-8, without a byte order mark.
func (e Encoding) Decode(r io.Reader) io.Reader {
	var decoder transform.Transformer = transform.Nop
	if e.charset != nil {
		decoder = e.charset.NewDecoder()
	}
	return transform.NewReader(r, unicode.BOMOverride(decoder))
}

// Check reads r to its end, and returns an error if any of it is not in the
// encoding. Call it before any row is used: a short text in one encoding is
// often valid in another, so one bad line casts doubt on all the others.
func (e Encoding) Check(r io.Reader) error {
	file := bufio.NewReader(r)
	switch start, _ := file.Peek(3); {
	case bytes.HasPrefix(start, []byte("\uFEFF")):
		e = Encoding{}
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		e = Encoding{"UTF-16", unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)}
	}
	text := bufio.NewReader(e.Decode(file))
	for line := 1; ; {
		switch char, size, err := text.ReadRune(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("reading line %d: %w", line, err)
		case char == '\n':
			line++
		case char == utf8.RuneError && e.charset != nil: // A decoder writes this for bytes that it cannot read.
			return fmt.Errorf("line %d is not valid %s: name the file's real encoding with --encoding, or save it as UTF-8", line, e.name)
		case char == utf8.RuneError && size == 1:
			return fmt.Errorf("line %d is %w", line, errNotUTF8)
		}
	}
}
