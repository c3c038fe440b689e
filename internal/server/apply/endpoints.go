package apply

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func endpointKind() kind[webhook.EndpointInfo, request.Endpoint] {
	return kind[webhook.EndpointInfo, request.Endpoint]{
		name: "endpoints",
		list: func(ctx context.Context, db jobs.DB) (map[string]webhook.EndpointInfo, error) {
			return everyPage(func(page jobs.Page) ([]webhook.EndpointInfo, string, error) { return webhook.Endpoints(ctx, db, page) },
				func(e webhook.EndpointInfo) string { return e.Name })
		},
		show: func(e webhook.EndpointInfo) request.Endpoint { return request.EndpointOf(e.Endpoint) },
		put:  putEndpoint,
		remove: func(ctx context.Context, tx pgx.Tx, old webhook.EndpointInfo) error {
			_, err := webhook.DeleteEndpoint(ctx, tx, old.Name)
			return err
		},
		sealed: func(e webhook.EndpointInfo) bool { return e.Sealed },
	}
}

func putEndpoint(ctx context.Context, tx pgx.Tx, name string, body request.Endpoint, old webhook.EndpointInfo) (now webhook.EndpointInfo, secrets []string, err error) {
	parsed, err := body.Parse(name)
	if err != nil {
		return now, nil, err
	}
	now, _, err = webhook.AmendEndpoint(ctx, tx, parsed)
	if err != nil || now.ModifiedAt.Equal(old.ModifiedAt) {
		return now, nil, err
	}
	// Credentials are never read back, but the entry that the change has just written says whether they are new.
	changed, err := postgres.One(ctx, tx, pgx.RowTo[bool], `
		SELECT coalesce((SELECT new ? 'credentials' FROM duetime.audit WHERE subject = $1 ORDER BY number DESC LIMIT 1), false)`, "endpoint:"+name)
	if err != nil {
		return now, nil, fmt.Errorf("read the change of endpoint %q: %w", name, err)
	} else if changed {
		secrets = []string{"credentials"}
	}
	return now, secrets, nil
}
