package main

import (
	"context"
	"net/http"
)

type queueCommands struct {
	remoteFlags

	List   listCommand   `cmd:"" help:"List the queues, with their depth."`
	Create queueCreate   `cmd:"" help:"Make a queue, which nodes start to work with no restart."`
	Delete deleteCommand `cmd:"" help:"Delete an empty queue."`
	Pause  actionCommand `cmd:"" help:"Stop a queue's tasks from starting."`
	Resume actionCommand `cmd:"" help:"Let them start again."`
	Rate   queueRate     `cmd:"" help:"Limit a queue's starts per second, across the cluster."`
}

func (queueCommands) Help() string {
	return examples("duetime queue pause webhook", "duetime queue rate webhook 50")
}

type (
	queueCreate struct{ itemName }
	queueRate   struct {
		itemName `json:"-"`
		Rate     float64 `arg:"" json:"rate" help:"Starts per second; 0 lifts the limit."`
	}
)

func (c queueCreate) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodPut, r.item(c.Name), nil)
}

func (c queueRate) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodPatch, r.item(c.Name), encode(c))
}
