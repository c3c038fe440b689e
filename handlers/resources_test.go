package handlers_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/duetime/duetime/internal/server/resource"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestEveryResourceIsListedDumpedAndAuditedAsItsDescriptorSays(t *testing.T) {
	bodies := map[string]string{
		"queue":          `{}`,
		"endpoint":       `{"url": "https://shop.example"}`,
		"calendar":       `{}`,
		"function":       `{"source": "export default () => 1"}`,
		"secret":         `{"value": "hunter2"}`,
		"schedule":       `{"manual": true, "task": {"executor": "sweep"}}`,
		"xxl-job-script": `{"type": "GLUE_SHELL", "source": "true"}`,
	}
	check.Equal(t, "resources that have a body here", len(bodies), len(resource.All()))
	s := newSite(t)
	for name, body := range bodies {
		info := resource.Named(name)
		path := "/v1/" + info.Plural
		s.call("PUT "+path+"/one", body, 201, `"name":"one"`)
		s.call("GET "+path, "", 200, `"name":"one"`)

		var document map[string]map[string]json.RawMessage
		s.decode(s.call("GET /v1/dump", "", 200), &document)
		check.Equal(t, name+" is dumped", document[info.Plural]["one"] != nil, slices.Contains(resource.SectionNames(), info.Plural))

		s.call("DELETE "+path+"/one", "", 200)
		s.call("GET /v1/audit?subject="+info.Subject("one"), "", 200, `"action":"created"`, `"action":"deleted"`)
	}
}
