package apply

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/duetime/duetime/internal/server/strictjson"
)

// Difference is a field that changes.
type Difference struct {
	Field  string          `json:"field" doc:"Such as task.retry.delay."`
	Old    json.RawMessage `json:"old,omitempty" doc:"Absent if the field is added."`
	New    json.RawMessage `json:"new,omitempty" doc:"Absent if the field is removed."`
	Patch  string          `json:"patch,omitempty" doc:"For a function's source, a unified diff in place of old and new."`
	Secret bool            `json:"secret,omitempty" doc:"Its values are not shown."`
}

func differences[B any](before, after B) (found []Difference) {
	fields := map[string]Difference{}
	eachField("", strictjson.Encode(before), func(path string, value json.RawMessage) {
		fields[path] = Difference{Field: path, Old: value}
	})
	eachField("", strictjson.Encode(after), func(path string, value json.RawMessage) {
		fields[path] = Difference{Field: path, Old: fields[path].Old, New: value}
	})
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		d := fields[path]
		if sameJSON(d.Old, d.New) {
			continue
		}
		var from, to string
		if path == "source" && json.Unmarshal(d.Old, &from) == nil && json.Unmarshal(d.New, &to) == nil {
			d = Difference{Field: path, Patch: udiff.Unified("stored", "declared", from, to)}
		}
		found = append(found, d)
	}
	return found
}

// eachField visits the values in a body by their paths. The user's own JSON is one value.
func eachField(path string, value json.RawMessage, visit func(string, json.RawMessage)) {
	var members map[string]json.RawMessage
	own := strings.HasSuffix(path, ".payload") || strings.HasSuffix(path, "success.json")
	if own || json.Unmarshal(value, &members) != nil || len(members) == 0 && path != "" {
		visit(path, value)
		return
	}
	for name, member := range members {
		eachField(strings.TrimPrefix(path+"."+name, "."), member, visit)
	}
}

// sameJSON reports whether two texts differ only in spaces and escapes, which YAML does not carry. Order and digits count.
func sameJSON(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	first, second := json.NewDecoder(bytes.NewReader(a)), json.NewDecoder(bytes.NewReader(b))
	first.UseNumber()
	second.UseNumber()
	for {
		x, xErr := first.Token()
		y, yErr := second.Token()
		if xErr != nil || yErr != nil || x != y {
			return xErr != nil && yErr != nil
		}
	}
}

// KeepBytes gives JSON the stored bytes if it is the same, since a receiver is sent those.
func KeepBytes(declared *json.RawMessage, stored json.RawMessage) {
	if sameJSON(*declared, stored) {
		*declared = stored
	}
}
