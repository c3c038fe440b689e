package resource

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/apply"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// Endpoints are named receivers of callbacks.
func Endpoints() Descriptor[webhook.EndpointInfo, request.Endpoint, Endpoint] {
	return Descriptor[webhook.EndpointInfo, request.Endpoint, Endpoint]{
		Info: Info{
			Name: "endpoint", Plural: "endpoints", Read: reader, Write: admin,
			Columns: []string{"name", "url", "paused", "concurrency", "rate", "success_rate", "last_error"},
		},
		Get: webhook.GetEndpoint, Page: webhook.Endpoints, Put: putEndpoint, Amend: amendEndpoint, View: endpointOf,
		Delete: webhook.DeleteEndpoint,
		Actions: []Action[webhook.EndpointInfo]{
			{"pause", rest.Operation{ID: "pauseEndpoint", Summary: "Stop an endpoint's callbacks from starting"}, webhook.PauseEndpoint},
			{"resume", rest.Operation{ID: "resumeEndpoint", Summary: "Let them start again"}, webhook.ResumeEndpoint},
		},

		GetRoute:    rest.Operation{ID: "getEndpoint", Summary: "Read an endpoint"},
		ListRoute:   rest.Operation{ID: "listEndpoints", Summary: "List endpoints in order of name"},
		PutRoute:    rest.Operation{ID: "putEndpoint", Summary: "Create an endpoint, or replace it under its pending tasks"},
		DeleteRoute: rest.Operation{ID: "deleteEndpoint", Summary: "Delete an endpoint that nothing uses", Timeout: rest.CountTimeout},

		Section: func(d *Document) *apply.Bodies[request.Endpoint] { return &d.Endpoints },
		NameOf:  func(e webhook.EndpointInfo) string { return e.Name },
		BodyOf:  func(e webhook.EndpointInfo) request.Endpoint { return request.EndpointOf(e.Endpoint) },
		Apply: apply.Options[webhook.EndpointInfo, request.Endpoint]{
			ChangedSecrets: changedCredentials,
			Sealed:         func(e webhook.EndpointInfo) bool { return e.Sealed },
		},
	}
}

func putEndpoint(ctx context.Context, s Store, name string, body request.Endpoint) (webhook.EndpointInfo, bool, error) {
	parsed, err := body.Parse(name)
	if err != nil {
		return webhook.EndpointInfo{}, false, err
	}
	return webhook.PutEndpoint(ctx, s.DB, parsed)
}

func amendEndpoint(
	ctx context.Context, s Store, name string, body request.Endpoint, _ webhook.EndpointInfo,
) (webhook.EndpointInfo, bool, error) {
	parsed, err := body.Parse(name)
	if err != nil {
		return webhook.EndpointInfo{}, false, err
	}
	return webhook.AmendEndpoint(ctx, s.DB, parsed)
}

// changedCredentials asks the audit entry that the change has just written, since credentials are never read back.
func changedCredentials(ctx context.Context, db jobs.DB, old, now webhook.EndpointInfo) ([]string, error) {
	if now.ModifiedAt.Equal(old.ModifiedAt) {
		return nil, nil
	}
	fields, err := postgres.All(ctx, db, pgx.RowTo[string], `
		SELECT 'credentials' FROM (SELECT new FROM duetime.audit WHERE subject = $1 ORDER BY number DESC LIMIT 1) AS latest
		WHERE new ? 'credentials'`, Endpoints().Subject(now.Name))
	if err != nil {
		return nil, fmt.Errorf("read the change of endpoint %q: %w", now.Name, err)
	}
	return fields, nil
}

// Endpoint is an endpoint as the API shows it, with its credentials hidden.
type Endpoint struct {
	Name string `json:"name"`
	request.Endpoint
	Sealed bool `json:"sealed,omitempty" doc:"Its url, headers, oauth2 and success are left out: this node lacks the encryption key."`
	Paused bool `json:"paused"`

	RecentAttempts int           `json:"recent_attempts" doc:"Its latest that succeeded or failed, up to 100."`
	SuccessRate    *float64      `json:"success_rate" doc:"The part of those that succeeded, from 0 to 1; null if there are none."`
	LastError      *string       `json:"last_error"`
	LastErrorAt    *rest.Instant `json:"last_error_at"`

	CreatedAt  rest.Instant  `json:"created_at"`
	CreatedBy  *string       `json:"created_by"`
	ModifiedAt *rest.Instant `json:"modified_at"`
	ModifiedBy *string       `json:"modified_by"`
}

func endpointOf(e webhook.EndpointInfo) Endpoint {
	shown := Endpoint{
		Name: e.Name, Endpoint: request.EndpointOf(e.Endpoint), Sealed: e.Sealed, Paused: e.Paused,
		RecentAttempts: e.Attempts, LastError: rest.OrNull(e.LastError), LastErrorAt: rest.InstantOrNull(e.LastErrorAt),
		CreatedAt: rest.InstantOf(e.CreatedAt), CreatedBy: rest.OrNull(e.CreatedBy),
		ModifiedAt: rest.InstantOrNull(e.ModifiedAt), ModifiedBy: rest.OrNull(e.ModifiedBy),
	}
	if e.Attempts > 0 {
		shown.SuccessRate = new(float64(e.Succeeded) / float64(e.Attempts))
	}
	return shown
}
