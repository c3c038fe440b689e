package metrics

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"sync"

	"github.com/duetime/duetime/app/tokens"
)

// guard checks a scraper's token. Tokens live in the database, whose outage is
// what a scraper most needs to see, so through one the last verdict stands.
type guard struct {
	tokens   *tokens.Store
	next     http.Handler
	admitted sync.Map // the hashes of tokens that passed their last check
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text := tokens.Bearer(r.Header)
	hash := sha256.Sum256([]byte(text))
	ctx, cancel := context.WithTimeout(r.Context(), databaseTimeout)
	defer cancel()

	switch token, err := g.tokens.Authenticate(ctx, text); {
	case errors.Is(err, tokens.ErrUnknown):
		g.admitted.Delete(hash)
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send a token of scope read as Authorization: Bearer", http.StatusUnauthorized)
		return
	case err != nil:
		if _, known := g.admitted.Load(hash); !known {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "the database is away, so the token cannot be checked", http.StatusServiceUnavailable)
			return
		}
	default:
		if err := token.Allow(tokens.Need{Scope: tokens.Read, ClusterWide: true}); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		g.admitted.Store(hash, true)
	}
	g.next.ServeHTTP(w, r)
}
