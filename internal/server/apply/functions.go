package apply

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/functions"
	"github.com/duetime/duetime/jobs"
)

func functionKind() kind[functions.Version, request.Function] {
	return kind[functions.Version, request.Function]{
		name: "functions", list: listFunctions,
		show: func(v functions.Version) request.Function {
			return request.Function{Source: v.Source, Note: v.Note, Timeout: request.DurationOf(v.Timeout), Concurrency: &v.Concurrency, Secrets: v.Secrets}
		},
		put: func(ctx context.Context, tx pgx.Tx, name string, body request.Function, _ functions.Version) (now functions.Version, _ []string, _ error) {
			draft, err := body.Parse()
			if err == nil {
				now, _, err = functions.Put(ctx, tx, name, draft, functions.AnyVersion)
			}
			return now, nil, err
		},
		remove: func(ctx context.Context, tx pgx.Tx, old functions.Version) error {
			_, err := functions.Delete(ctx, tx, old.Name)
			return err
		},
		// Git may check a file out with other line ends, which mean the same in JavaScript.
		settle: func(body *request.Function, old functions.Version) string {
			if strings.ReplaceAll(body.Source, "\r\n", "\n") == strings.ReplaceAll(old.Source, "\r\n", "\n") {
				body.Source = old.Source
			}
			return ""
		},
		caveat: func(v functions.Version) string {
			if len(v.MissingSecrets) == 0 {
				return ""
			}
			return "its attempts fail until these secrets are set: " + strings.Join(v.MissingSecrets, ", ")
		},
	}
}

// listFunctions returns the current versions, with their sources.
func listFunctions(ctx context.Context, db jobs.DB) (map[string]functions.Version, error) {
	found, err := functions.List(ctx, db)
	current := make(map[string]functions.Version, len(found))
	for _, v := range found {
		if current[v.Name], err = functions.Get(ctx, db, v.Name, v.Number); err != nil {
			break
		}
	}
	return current, err
}
