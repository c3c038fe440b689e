package handlers

import (
	"cmp"
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/workers"
	"github.com/duetime/duetime/jobs"
)

func (a *api) clusterRoutes() {
	route(a, operation{route: "GET /v1/queues", id: "listQueues", summary: "List the queues", scope: tokens.Read, clusterWide: true, timeout: countTimeout}, a.listQueues)
	route(a, operation{route: "PUT /v1/queues/{name}", id: "makeQueue", summary: "Make a queue", scope: tokens.Admin, clusterWide: true, timeout: countTimeout,
		statuses: []int{http.StatusCreated, http.StatusOK}}, a.makeQueue)
	route(a, operation{route: "DELETE /v1/queues/{name}", id: "deleteQueue", summary: "Delete an empty queue", scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.deleteQueue)
	route(a, operation{route: "PATCH /v1/queues/{name}", id: "changeQueue", summary: "Set a queue's rate", scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.changeQueue)
	route(a, operation{route: "POST /v1/queues/{name}/pause", id: "pauseQueue", summary: "Pause a queue", scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.pauseQueue)
	route(a, operation{route: "POST /v1/queues/{name}/resume", id: "resumeQueue", summary: "Resume a queue", scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.resumeQueue)
	route(a, operation{route: "GET /v1/nodes", id: "listNodes", summary: "List the nodes and the workers", scope: tokens.Read, clusterWide: true}, a.listNodes)
	route(a, operation{route: "GET /v1/executors", id: "listExecutors", summary: "List the registered executors", scope: tokens.Read}, a.listExecutors)
}

type queue struct {
	Name          string   `json:"name"`
	Paused        bool     `json:"paused"`
	Rate          *float64 `json:"rate" doc:"Starts per second across the cluster; null for no limit."`
	Concurrency   int      `json:"concurrency" doc:"Over the living nodes; 0 means that none works it."`
	Workers       int      `json:"workers" doc:"The living workers that take its tasks."`
	Pending       int      `json:"pending" doc:"Counted up to 100,000."`
	Overdue       int      `json:"overdue" doc:"Pending and due; counted up to 100,000."`
	Running       int      `json:"running"`
	OldestOverdue *instant `json:"oldest_overdue" doc:"When that task fell due."`
}

func queueOf(q jobs.Queue) queue {
	return queue{q.Name, q.Paused, orNull(q.Rate), q.Concurrency, q.Workers, q.Pending, q.Overdue, q.Running, instantOrNull(q.OldestOverdue)}
}

func (a *api) listQueues(ctx context.Context, _ *struct{}) (*reply[list[queue]], error) {
	queues, err := jobs.Queues(ctx, a.Pool)
	return ok(listOf(queues, queueOf)), err
}

type queueRequest struct {
	Rate *float64 `json:"rate" nullable:"false" minimum:"0" doc:"Starts per second across the cluster; 0 lifts the limit."`
}

type queueSettings request.QueueSettings

func (a *api) makeQueue(ctx context.Context, in *named[queueSettings]) (*reply[queue], error) {
	q, created, err := request.QueueSettings(in.JSON).Put(ctx, a.Pool, in.Name)
	return createdOr(created, queueOf(q)), err
}

func (a *api) deleteQueue(ctx context.Context, in *pathName) (*reply[queue], error) {
	return ok(queue{Name: in.Name}), jobs.DeleteQueue(ctx, a.Pool, in.Name)
}

func (a *api) changeQueue(ctx context.Context, in *named[queueRequest]) (*reply[queue], error) {
	if in.JSON.Rate == nil {
		return nil, jobs.Invalid("rate", "is missing: give starts per second, or 0 for no limit")
	}
	q, err := jobs.SetQueueRate(ctx, a.Pool, in.Name, *in.JSON.Rate)
	return ok(queueOf(q)), err
}

func (a *api) pauseQueue(ctx context.Context, in *pathName) (*reply[queue], error) {
	q, err := jobs.PauseQueue(ctx, a.Pool, in.Name)
	return ok(queueOf(q)), err
}

func (a *api) resumeQueue(ctx context.Context, in *pathName) (*reply[queue], error) {
	q, err := jobs.ResumeQueue(ctx, a.Pool, in.Name)
	return ok(queueOf(q)), err
}

type node struct {
	ID          string   `json:"id"`
	Worker      bool     `json:"worker,omitempty" doc:"It is a worker that takes tasks over SQL or HTTP, and has no version."`
	Version     string   `json:"version"`
	Executors   []string `json:"executors" nullable:"false"`
	Queues      []string `json:"queues" nullable:"false" doc:"Those that it works."`
	Running     int      `json:"running"`
	Alive       bool     `json:"alive"`
	StartedAt   instant  `json:"started_at"`
	HeartbeatAt instant  `json:"heartbeat_at"`
}

func (a *api) listNodes(ctx context.Context, _ *struct{}) (*reply[list[node]], error) {
	nodes, nodesErr := jobs.Nodes(ctx, a.Pool)
	workers, workersErr := workers.Workers(ctx, a.Pool)
	all := listOf(append(nodes, workers...), nodeOf)
	for i := range workers {
		all.Items[len(nodes)+i].Worker = true
	}
	return ok(all), cmp.Or(nodesErr, workersErr)
}

func nodeOf(n jobs.Node) node {
	return node{
		ID: n.ID, Version: n.Version, Executors: append([]string{}, n.Executors...), Queues: append([]string{}, n.Queues...),
		Running: n.Running, Alive: n.Alive, StartedAt: instantOf(n.StartedAt), HeartbeatAt: instantOf(n.HeartbeatAt),
	}
}

type executor struct {
	Name string `json:"name"`
}

func (a *api) listExecutors(ctx context.Context, _ *struct{}) (*reply[list[executor]], error) {
	names, err := jobs.Executors(ctx, a.Pool)
	return ok(listOf(names, func(name string) executor { return executor{name} })), err
}
