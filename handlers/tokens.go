package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
)

func (a *api) tokenRoutes() {
	route(a, operation{route: "GET /v1/tokens", id: "listTokens", summary: "List the tokens", scope: tokens.Admin, clusterWide: true}, a.listTokens)
	route(a, operation{route: "POST /v1/tokens", id: "createToken", summary: "Create a token", scope: tokens.Admin, clusterWide: true,
		statuses: []int{http.StatusCreated}}, a.createToken)
	route(a, operation{route: "DELETE /v1/tokens/{name}", id: "revokeToken", summary: "Revoke a token", scope: tokens.Admin, clusterWide: true}, a.revokeToken)
	route(a, operation{route: "GET /v1/webhook-secret", id: "getWebhookSecret", summary: "Read the secret that signs callbacks",
		scope: tokens.Admin, clusterWide: true}, a.getWebhookSecret)
}

type token struct {
	Name      string       `json:"name"`
	Scope     tokens.Scope `json:"scope" enum:"read,write,admin"`
	KeyPrefix *string      `json:"key_prefix"`
	Queues    []string     `json:"queues" doc:"Null if it may use every queue."`
	ExpiresAt *instant     `json:"expires_at" doc:"Null if it never does."`
	CreatedAt instant      `json:"created_at"`
	CreatedBy string       `json:"created_by"`

	Token         string `json:"token,omitempty" doc:"Shown only at creation."`
	WebhookSecret string `json:"webhook_secret,omitempty" doc:"Signs the callbacks of a token with a key prefix. Shown only at creation."`
}

func tokenOf(t tokens.Token) token {
	return token{
		Name: t.Name, Scope: t.Scope, KeyPrefix: orNull(t.KeyPrefix), Queues: t.Queues(),
		ExpiresAt: instantOrNull(t.ExpiresAt), CreatedAt: instantOf(t.CreatedAt), CreatedBy: t.CreatedBy,
	}
}

func (a *api) listTokens(ctx context.Context, _ *struct{}) (*reply[list[token]], error) {
	found, err := a.Tokens.List(ctx)
	return ok(listOf(found, tokenOf)), err
}

type tokenRequest struct {
	Name      string           `json:"name"`
	Scope     tokens.Scope     `json:"scope" enum:"read,write,admin"`
	KeyPrefix nonEmpty         `json:"key_prefix,omitempty" doc:"Confines the token to the keys that start with it."`
	Queues    []string         `json:"queues,omitempty" doc:"Binds a write token to these queues: it can give work to no other."`
	ExpiresIn request.Duration `json:"expires_in,omitempty" doc:"How long it works; by default, until it is revoked."`
}

func (a *api) createToken(ctx context.Context, in *jsonBody[tokenRequest]) (*reply[token], error) {
	expiresIn, err := in.JSON.ExpiresIn.Positive("expires_in")
	if err != nil {
		return nil, err
	}
	issued, err := a.Tokens.Issue(ctx, tokens.Spec{
		Name: in.JSON.Name, Scope: in.JSON.Scope, KeyPrefix: string(in.JSON.KeyPrefix), Queues: in.JSON.Queues, ExpiresIn: expiresIn,
	})
	shown := tokenOf(issued.Token)
	shown.Token, shown.WebhookSecret = issued.Text, issued.SigningSecret
	return createdOr(true, shown), err
}

func (a *api) revokeToken(ctx context.Context, in *pathName) (*reply[token], error) {
	revoked, err := a.Tokens.Revoke(ctx, in.Name)
	return ok(tokenOf(revoked)), err
}

type webhookSecret struct {
	Secrets []string `json:"secrets" nullable:"false" doc:"Each signs every callback. There are several during a rotation."`
}

func (a *api) getWebhookSecret(context.Context, *struct{}) (*reply[webhookSecret], error) {
	return ok(webhookSecret{append([]string{}, a.WebhookSecrets...)}), nil
}
