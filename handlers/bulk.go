package handlers

import (
	"context"
	"encoding/json"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/internal/server/strictjson"
	"github.com/duetime/duetime/jobs"
)

type groupName struct {
	Group string `path:"group"`
}

type groupCancelled struct {
	Cancelled int `json:"cancelled" doc:"How many will never start."`
	Running   int `json:"running" doc:"How many have been asked to stop."`
}

func (a *api) cancelGroup(ctx context.Context, in *groupName) (*rest.Reply[groupCancelled], error) {
	cancelled, running, err := jobs.CancelGroup(ctx, a.Pool, in.Group)
	return rest.OK(groupCancelled{cancelled, running}), err
}

type bulkRequest request.Bulk

// Decode refuses an empty text in the filter. That is most likely an unset variable, and would select every task.
func (b *bulkRequest) Decode(decoder *json.Decoder) error {
	var text json.RawMessage
	if err := strictjson.Decode(decoder, &text); err != nil {
		return err
	}
	if err := strictjson.Decode(strictjson.NewDecoder(text), b); err != nil {
		return err
	}
	var given struct{ Filter map[string]json.RawMessage }
	err := json.Unmarshal(text, &given)
	for name, value := range given.Filter {
		if string(value) == `""` {
			return jobs.Invalid("filter."+name, "is empty: leave it out to select every task")
		}
	}
	return err
}

type bulkResult struct {
	Count  int  `json:"count"`
	DryRun bool `json:"dry_run"`
}

func (a *api) changeTasks(ctx context.Context, in *rest.JSONBody[bulkRequest]) (*rest.Reply[bulkResult], error) {
	bulk, err := request.Bulk(in.JSON).ParseAs(ctx, a.Rules)
	if err != nil {
		return nil, err
	}
	count, err := bulk.Apply(ctx, a.Pool)
	return rest.OK(bulkResult{count, bulk.DryRun}), err
}
