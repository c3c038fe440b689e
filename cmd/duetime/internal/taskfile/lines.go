package taskfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// lines reads and counts lines, holding no more than r's buffer.
type lines struct {
	r          *bufio.Reader
	number     int  // of the line last returned
	inLongLine bool // The last read stopped before its line's end.
}

// next returns the next line that is not blank, valid until the following call.
// An overlong line gives its start and errTooLong.
func (l *lines) next() ([]byte, error) {
	for {
		isRest := l.inLongLine
		if !isRest {
			l.number++
		}
		line, err := l.r.ReadSlice('\n')
		l.inLongLine = errors.Is(err, bufio.ErrBufferFull)
		switch lastLine := errors.Is(err, io.EOF) && len(line) > 0; {
		case err != nil && !l.inLongLine && !lastLine:
			return nil, fmt.Errorf("reading line %d: %w", l.number, err)
		case isRest:
		case l.inLongLine:
			return line, errTooLong
		case len(bytes.TrimSpace(line)) > 0:
			return line, nil
		}
	}
}
