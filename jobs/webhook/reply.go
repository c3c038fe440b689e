package webhook

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/duetime/duetime/jobs"
)

const (
	// A body that ends within these limits leaves its connection fit for reuse.
	maxReplyRead = 64 << 10
	maxReplyWait = 500 * time.Millisecond

	maxReplyKept = 4 << 10
)

// readBody returns a reply's body, up to the size of a result. One that is long, slow or broken is
// only cut short, and is then not whole. Unless it decides the outcome, it is not waited for long.
func readBody(reply *http.Response, decides bool) (body []byte, whole bool) {
	if reply.ContentLength == 0 {
		return nil, true
	}
	if !decides {
		defer time.AfterFunc(maxReplyWait, func() { _ = reply.Body.Close() }).Stop() // which ends a read that waits
	}
	body, err := io.ReadAll(io.LimitReader(replyText(reply), jobs.MaxResult+1))
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyRead)
	return body, err == nil && len(body) <= jobs.MaxResult
}

// startOf returns the part of a body that the attempt's history keeps.
func startOf(body []byte) string {
	end := min(len(body), maxReplyKept)
	for end < len(body) && end > maxReplyKept-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end-- // The cut falls between two characters.
	}
	return string(body[:end])
}

// replyText returns the body as UTF-8, by the compression and the character set that its headers declare.
func replyText(reply *http.Response) io.Reader {
	text := io.LimitReader(reply.Body, maxReplyRead+1)
	if strings.EqualFold(reply.Header.Get("Content-Encoding"), "gzip") {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return strings.NewReader("(the body is not the gzip that its header declares)")
		}
		text = unzipped
	}
	_, parameters, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil && charset != unicode.UTF8 {
		return charset.NewDecoder().Reader(text)
	}
	return text
}

// outcomeOf returns the attempt's outcome. It leaves the body out: errors are logged, and never encrypted.
func outcomeOf(reply *http.Response, body []byte, whole bool, request Request, secrets []string) error {
	status, rule := reply.StatusCode, request.Success
	var broken string
	switch {
	case status == http.StatusAccepted && request.Async:
		return jobs.Detach()
	case rule.accepts(status):
		if broken = rule.brokenBy(body, whole); broken == "" {
			return nil
		}
	case rule != nil && rule.Status != nil:
		broken = fmt.Sprintf("success.status asks for %v", rule.Status)
	}
	cause := strings.TrimSpace(fmt.Sprintf("the receiver answered %d %s", status, http.StatusText(status)))
	if location := reply.Header.Get("Location"); status/100 == 3 && location != "" {
		cause += fmt.Sprintf(" to %.500q, and redirects are not followed", mask(redactURL(location), secrets))
	}
	if broken != "" {
		cause += ", but " + broken
	}
	if status == http.StatusGone {
		return jobs.Fatal(errors.New(cause))
	}
	return jobs.RetryAfter(retryAfter(reply.Header), errors.New(cause))
}

// retryAfter reads Retry-After, as seconds or as a date. It returns 0 for none.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	// Out of range, ParseUint gives its largest value: 136 years, which the task's max_delay caps.
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	// The date is by the receiver's clock, so it is best measured against that.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
