// Package when reads and writes durations, instants and time zones as duetime
// accepts them everywhere: over HTTP, on the command line and in its settings.
//
// Text is read as people type it. Where it could mean two things (1M,
// 01/02/2027, a local time that a clock change repeats) it is refused, never
// guessed. An error gives the value and the cause; the caller adds the name of
// the field.
//
// Nothing here reads the clock or the host's time zone.
package when

import "github.com/duetime/duetime/internal/message"

// maxText is longer than any real value. It keeps parsing quick and errors short.
const maxText = 100

func checkLength(text string) error {
	if len(text) > maxText {
		return message.Errorf("%.20q… is too long: the limit is %d bytes", text, maxText)
	}
	return nil
}
