package app_test

import (
	"encoding/hex"
	"net/http"
	"path"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

// traced starts a server that exports to a loopback collector. The function
// stops it, and returns its spans by name and all that it sent.
func traced(t *testing.T) (*server, func() (map[string]*spans.Span, string)) {
	sink := receive(t, nil)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	s := start(t, app.Config{})
	return s, func() (map[string]*spans.Span, string) {
		check.OK(t, s.Stop())
		byName, sent := map[string]*spans.Span{}, ""
		for len(sink.calls) > 0 {
			var export collector.ExportTraceServiceRequest
			body := sink.next().body
			check.OK(t, proto.Unmarshal([]byte(body), &export))
			sent += body
			for _, span := range export.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
				byName[span.GetName()] = span
			}
		}
		return byName, sent
	}
}

func TestOneTraceLeadsFromACheckoutToItsTaskAndOnToTheCallback(t *testing.T) {
	const traceID, callerID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	s, exported := traced(t)
	receiver := receive(t, nil)
	s.call("PUT /v1/products/tea", `{"stock": 1, "price_cents": 1}`).is(200)
	checkout := s.request("POST /v1/orders", strings.NewReader(
		`{"id": "A", "items": [{"sku": "tea", "quantity": 1}], "pay_within": "50ms", "notify_url": "`+receiver.URL+`"}`))
	checkout.Header.Set("Traceparent", "00-"+traceID+"-"+callerID+"-01")
	s.send(checkout).is(201)
	call := receiver.next()
	for !strings.Contains(call.body, "cancelled") {
		call = receiver.next()
	}

	byName, _ := exported()
	request, deadline := byName["POST /v1/orders"], byName["run cancel-unpaid-order"]
	check.Equal(t, "the request's parent", hex.EncodeToString(request.GetParentSpanId()), callerID)
	check.Equal(t, "the task's trace", hex.EncodeToString(deadline.GetTraceId()), traceID)
	check.Equal(t, "the task's parent", string(deadline.GetParentSpanId()), string(request.GetSpanId()))
	check.Equal(t, "the trace of the callback's task", hex.EncodeToString(byName["run webhook"].GetTraceId()), traceID)
	check.Equal(t, "the callback's trace", strings.HasPrefix(call.Header.Get("Traceparent"), "00-"+traceID), true)
}

func TestABatchLinksToTheTraceOfEachTask(t *testing.T) {
	s, exported := traced(t)
	s.call("POST /v1/queues/cancel-unpaid-order/pause", "").is(200)
	s.call("POST /v1/batch", `{"tasks": [
		{"key": "a", "executor": "cancel-unpaid-order", "payload": {"order_id": "A"}},
		{"key": "b", "executor": "cancel-unpaid-order", "payload": {"order_id": "B"}}]}`).is(200)
	s.call("POST /v1/queues/cancel-unpaid-order/resume", "").is(200)
	check.Eventually(t, "the batch to run", func() bool { return s.get("/v1/tasks/b").at("finished_at") != "null" })

	byName, _ := exported()
	links := byName["run cancel-unpaid-order"].GetLinks()
	check.Equal(t, "the number of links", len(links), 2)
	for _, link := range links {
		check.Equal(t, "the linked span", string(link.GetSpanId()), string(byName["POST /v1/batch"].GetSpanId()))
	}
}

func TestSpansHoldNoSecretAndAnAsyncCallbackIsNoError(t *testing.T) {
	s, exported := traced(t)
	receiver := receive(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	s.call("POST /v1/tasks", `{"key": "k", "async": true, "url": %q}`, strings.Replace(receiver.URL, "//", "//user:hunter2@", 1)).is(201)
	ticket := path.Base(receiver.next().Header.Get("Duetime-Report"))
	s.call("POST /v1/reports/"+ticket, `{"state": "succeeded"}`).is(200)
	s.get("/v1/tasks/k/log").says("event: end") // A stream is flushed through the span's writer.

	byName, sent := exported()
	check.Equal(t, "the report's kind", byName["POST /v1/reports/{ticket}"].GetKind(), spans.Span_SPAN_KIND_SERVER)
	check.Equal(t, "the attempt's kind", byName["run webhook"].GetKind(), spans.Span_SPAN_KIND_CONSUMER)
	check.Equal(t, "the attempt's status", byName["run webhook"].GetStatus().GetCode(), spans.Status_STATUS_CODE_UNSET)
	for _, secret := range []string{ticket, "hunter2", s.Token()} {
		check.Equal(t, "the presence of "+secret, strings.Contains(sent, secret), false)
	}
}
