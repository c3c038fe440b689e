package main

import (
	"context"
	"net/url"
)

type auditCommands struct {
	remoteFlags

	List auditList `cmd:"" default:"withargs" help:"List the entries, newest first."`
}

type auditList struct {
	Subject string `arg:"" optional:"" help:"Only this one's entries, as queue:mail or bulk."`
	Limit   uint   `default:"100" help:"The most to show; 0 for all."`
}

func (auditCommands) Help() string {
	return examples("duetime audit", "duetime audit endpoint:partner")
}

func (c auditList) Run(ctx context.Context, r *remote) error {
	query := url.Values{}
	if c.Subject != "" {
		query.Set("subject", c.Subject)
	}
	return r.list(ctx, "/v1/audit", query, int(c.Limit), "at", "by", "action", "subject", "from", "to")
}
