package app_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestAClientThatNeverEndsItsHeadersIsCutOff(t *testing.T) {
	t.Parallel()
	s := start(t, app.Config{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL(), "http://"))
	check.OK(t, err)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, "POST /v1/tasks HTTP/1.1\r\nHost: duetime\r\n")
	if _, err := io.ReadAll(conn); err != nil {
		t.Fatalf("the server kept the connection: %v", err)
	}
}
