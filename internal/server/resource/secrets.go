package resource

import (
	"context"

	"github.com/duetime/duetime/internal/server/functions"
	"github.com/duetime/duetime/internal/server/rest"
)

// secrets are the values that only a function's code is given. No route reads one back, and no document has them.
func secrets() Descriptor[functions.Secret, secretRequest, secret] {
	return Descriptor[functions.Secret, secretRequest, secret]{
		Info: Info{
			Name: "secret", Plural: "secrets", Read: admin, Write: admin,
			Columns: []string{"name", "used_by", "modified_at", "modified_by"},
		},
		List: functions.Secrets, View: secretOf,
		Put: func(ctx context.Context, s Store, name string, body secretRequest) (functions.Secret, bool, error) {
			return functions.PutSecret(ctx, s.DB, name, body.Value)
		},
		Delete: functions.DeleteSecret,

		ListRoute:   rest.Operation{ID: "listSecrets", Summary: "List the secrets' names"},
		PutRoute:    rest.Operation{ID: "putSecret", Summary: "Set a secret for functions"},
		DeleteRoute: rest.Operation{ID: "deleteSecret", Summary: "Delete a secret"},
	}
}

// secret is a secret as the API shows it, which is without its value.
type secret struct {
	Name       string       `json:"name"`
	UsedBy     []string     `json:"used_by" nullable:"false" doc:"The functions that name it."`
	ModifiedAt rest.Instant `json:"modified_at"`
	ModifiedBy *string      `json:"modified_by"`
}

func secretOf(s functions.Secret) secret {
	return secret{s.Name, s.UsedBy, rest.InstantOf(s.ModifiedAt), rest.OrNull(s.ModifiedBy)}
}

type secretRequest struct {
	Value string `json:"value" doc:"Never shown back."`
}
