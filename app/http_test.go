package app

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWhileTheServerWaitsForItsDatabaseABrowserGetsAPageThatTriesAgain(t *testing.T) {
	for accept, want := range map[string]string{"text/html,*/*;q=0.8": `http-equiv="refresh"`, "*/*": `"code":"unavailable"`} {
		request, reply := httptest.NewRequest(http.MethodGet, "/tasks", nil), httptest.NewRecorder()
		request.Header.Set("Accept", accept)
		new(front).ServeHTTP(reply, request)
		if reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), want) {
			t.Errorf("for %s the reply is %d %s", accept, reply.Code, reply.Body)
		}
	}
}
