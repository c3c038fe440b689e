package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/xxljob"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
)

// route returns an app's live addresses in the order in which to try them: the
// route's choice, and then those that follow it, in case it cannot be reached.
func (a *Admin) route(ctx context.Context, j *job) ([]string, error) {
	// The tasks of a burst share one read.
	read, err, _ := a.reads.Do(j.App, func() (any, error) { return registry.Get(ctx, a.starts, j.App) })
	app := read.(registry.App)
	if err != nil {
		return nil, unready(err)
	} else if len(app.Live) == 0 {
		return nil, a.noAddress(app)
	}

	addresses, first := slices.Clone(app.Live), 0
	switch route := j.Route; {
	case len(addresses) == 1:
	case j.task.Shard.Count > 0:
		first = j.task.Shard.Index % len(addresses)
	case route == xxljob.Last:
		slices.Reverse(addresses)
	case route == xxljob.Random:
		first = rand.IntN(len(addresses))
	case route == xxljob.ConsistentHash:
		// Rendezvous hashing: a job moves only if its own address goes, or a new one outranks it.
		rank := func(address string) []byte { return new(sha256.Sum256([]byte(j.name + address)))[:] }
		slices.SortFunc(addresses, func(x, y string) int { return slices.Compare(rank(x), rank(y)) })
	case route == xxljob.Round || route == xxljob.LeastFrequentlyUsed || route == xxljob.LeastRecentlyUsed:
		chosen, err := postgres.One(ctx, a.starts, pgx.RowTo[string], `SELECT duetime.xxl_job_choose($1, $2, $3)`, j.name, addresses, route)
		if err != nil {
			return nil, unready(err)
		}
		first = slices.Index(addresses, chosen)
	}
	return slices.Concat(addresses[first:], addresses[:first]), nil
}

// noAddress is the error of an attempt that has nowhere to go.
func (a *Admin) noAddress(app registry.App) error {
	if app.Lapsed > 0 && !a.watcher.watchedFor(resendGrace) {
		return unready(fmt.Errorf("duetime has been away, and the executors of app %q have yet to register again", app.Name))
	}
	causes := []string{fmt.Sprintf("no executor of app %q is registered", app.Name)}
	for _, refused := range app.Refused {
		causes = append(causes, fmt.Sprintf("%s is refused: %s", refused.Address, refused.Cause))
	}
	return errors.New(strings.Join(causes, "; "))
}
