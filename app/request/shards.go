package request

import (
	"encoding/json"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// Shards is a number of tasks, "nodes" or "instances", as it was written. Empty means absent.
type Shards string

const (
	perNode     Shards = "nodes"
	perInstance Shards = "instances"
)

// ShardsOf writes [schedule.Spec.Shards] as a request would.
func ShardsOf(n int) Shards {
	switch n {
	case 0:
		return ""
	case schedule.PerNode:
		return perNode
	case schedule.PerInstance:
		return perInstance
	}
	return Shards(strconv.Itoa(n))
}

func (s Shards) parse() (int, error) {
	switch s {
	case "":
		return 0, nil
	case perNode:
		return schedule.PerNode, nil
	case perInstance:
		return schedule.PerInstance, nil
	}
	n, err := strconv.Atoi(string(s))
	if err != nil || n < 1 {
		return 0, jobs.Invalid("shards", `%.80q is not 1 to %d, "nodes" or "instances"`, s, schedule.MaxShards)
	}
	return n, nil
}

// UnmarshalJSON takes a string or a number.
func (s *Shards) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, s) }

// MarshalJSON writes a number as one.
func (s Shards) MarshalJSON() ([]byte, error) {
	if n, err := strconv.Atoi(string(s)); err == nil {
		return json.Marshal(n)
	}
	return json.Marshal(string(s))
}

// Schema describes the type in the OpenAPI document.
func (Shards) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: `Each firing is this many tasks; with "nodes", one for each living worker; with "instances", one for each executor of an xxl-job app.`,
		OneOf:       []*huma.Schema{{Type: huma.TypeInteger}, {Type: huma.TypeString, Enum: []any{string(perNode), string(perInstance)}}},
	}
}
