package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/functions"
)

func (a *api) secretRoutes() {
	route(a, operation{route: "PUT /v1/secrets/{name}", id: "putSecret", summary: "Set a secret for functions",
		scope: tokens.Admin, clusterWide: true, statuses: []int{http.StatusCreated, http.StatusOK}}, a.putSecret)
	route(a, operation{route: "GET /v1/secrets", id: "listSecrets", summary: "List the secrets' names", scope: tokens.Admin, clusterWide: true}, a.listSecrets)
	route(a, operation{route: "DELETE /v1/secrets/{name}", id: "deleteSecret", summary: "Delete a secret", scope: tokens.Admin, clusterWide: true}, a.deleteSecret)
}

// secret is a secret as the API shows it, which is without its value.
type secret struct {
	Name       string   `json:"name"`
	UsedBy     []string `json:"used_by" nullable:"false" doc:"The functions that name it."`
	ModifiedAt instant  `json:"modified_at"`
	ModifiedBy *string  `json:"modified_by"`
}

func secretOf(s functions.Secret) secret {
	return secret{s.Name, s.UsedBy, instantOf(s.ModifiedAt), orNull(s.ModifiedBy)}
}

type secretRequest struct {
	Value string `json:"value" doc:"Never shown back."`
}

func (a *api) putSecret(ctx context.Context, in *named[secretRequest]) (*reply[secret], error) {
	set, created, err := functions.PutSecret(ctx, a.Pool, in.Name, in.JSON.Value)
	return createdOr(created, secretOf(set)), err
}

func (a *api) listSecrets(ctx context.Context, _ *struct{}) (*reply[list[secret]], error) {
	found, err := functions.Secrets(ctx, a.Pool)
	return ok(listOf(found, secretOf)), err
}

func (a *api) deleteSecret(ctx context.Context, in *pathName) (*reply[secret], error) {
	old, err := functions.DeleteSecret(ctx, a.Pool, in.Name)
	return ok(secretOf(old)), err
}
