package releases

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       json.RawMessage
	Enum       []json.RawMessage
	Items      *schema
	OneOf      []*schema
	Properties map[string]*schema
	Required   []string
}

type content struct {
	Content map[string]struct{ Schema *schema }
}

type document struct {
	Paths map[string]map[string]struct {
		OperationID string
		Security    json.RawMessage
		Parameters  []struct {
			Name, In string
			Required bool
		}
		RequestBody content
		Responses   map[string]content
	}
	Components struct{ Schemas map[string]*schema }
}

// openAPINames lists the routes of the served OpenAPI document, and the fields of its schemas.
func openAPINames(t *testing.T) (names []string) {
	s := start(t, jobstest.Database(t))
	var doc document
	check.OK(t, json.Unmarshal([]byte(s.call(adminToken, "GET /openapi.json", "", http.StatusOK)), &doc))

	for route, methods := range doc.Paths {
		for method, op := range methods {
			at := "http " + strings.ToUpper(method) + " " + route
			var required []string // In one line, so that a new one is a change.
			for _, p := range op.Parameters {
				if names = append(names, at+" takes "+p.In+" "+p.Name); p.Required {
					required = append(required, p.Name)
				}
			}
			names = append(names, fmt.Sprintf("%s is %s, for %s, and requires %s", at, op.OperationID, op.Security, required))
			for _, body := range op.RequestBody.Content {
				names = append(names, body.Schema.names(at+" takes")...)
			}
			for status, reply := range op.Responses {
				for kind, body := range reply.Content {
					names = append(names, body.Schema.names(at+" answers "+status+" "+kind)...)
				}
			}
		}
	}
	for name, s := range doc.Components.Schemas {
		names = append(names, s.names("json "+name)...)
		if strings.HasSuffix(name, "Request") {
			names = append(names, fmt.Sprintf("json %s requires %s", name, slices.Sorted(slices.Values(s.Required))))
			continue
		}
		for _, field := range s.Required {
			names = append(names, "json "+name+" always has "+field)
		}
	}
	return names
}

func (s *schema) names(at string) []string {
	if s == nil {
		return nil
	} else if s.Ref != "" {
		return []string{at + " " + path.Base(s.Ref)}
	}
	names := append(s.Items.names(at+"[]"), strings.TrimSpace(at+" "+string(s.Type)))
	for _, value := range s.Enum {
		names = append(names, at+" may be "+string(value))
	}
	for _, choice := range s.OneOf {
		names = append(names, choice.names(at)...)
	}
	for field, inner := range s.Properties {
		names = append(names, inner.names(at+"."+field)...)
	}
	return names
}
