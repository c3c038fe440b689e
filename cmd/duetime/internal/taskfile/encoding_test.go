package taskfile_test

import (
	"strings"
	"testing"

	"github.com/duetime/duetime/cmd/duetime/internal/taskfile"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestAFileIsReadInTheEncodingThatIsNamed(t *testing.T) {
	const start = "key,url,body\na,u,"
	for _, c := range []struct{ encoding, file, body string }{
		{"GBK", start + "\xd0\xbb\xd0\xbb", "谢谢"},
		{"shift_jis", start + "\x95\x5c", "表"}, // Its second byte is a backslash in ASCII.
		{"windows-1252", start + "caf\xe9 \x80", "café €"},
		{"utf-16le", strings.Join(strings.Split(start+"x", ""), "\x00") + "\x00", "x"},
		{"gbk", "\uFEFF" + start + "谢\uFFFD", "谢\uFFFD"}, // The byte order mark decides.
		{"utf8", start + "\uFFFD", "\uFFFD"},
	} {
		encoding := check.Must(taskfile.EncodingNamed(c.encoding))
		check.OK(t, encoding.Check(strings.NewReader(c.file)))
		wantResultsWith(t, taskfile.Options{Encoding: encoding}, strings.NewReader(c.file), `2 {"key":"a","url":"u","body":"`+c.body+`"}`)
	}
}

func TestTheFirstLineThatIsNotInTheEncodingIsNamed(t *testing.T) {
	for _, c := range []struct{ encoding, file, want string }{
		{"utf-8", "a\n\xd0\xbb\xd0\xbb\n\xb6\xa9\xb5\xa5\n", "line 3 is not valid UTF-8"},
		{"utf-8", "\uFEFFa\ncaf\xe9", "line 2 is not valid UTF-8"},
		{"utf-8", "\xff\xfea\x00\n\x00b", "line 2 is not valid UTF-16"},
		{"gbk", "a\n谢\n", "line 2 is not valid gbk"},
	} {
		err := check.Must(taskfile.EncodingNamed(c.encoding)).Check(strings.NewReader(c.file))
		if err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q as %s: got %v, want %q", c.file, c.encoding, err, c.want)
		}
	}
}
