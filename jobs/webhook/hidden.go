package webhook

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
)

// Restored is the inverse of [Request.Redacted], for a request that was shown and then edited: each header value
// or password that reads REDACTED becomes the stored request's. One that it lacks stays, for [Request.Spec] to refuse.
func (r Request) Restored(stored Request) Request {
	r.URL, r.Headers = restoreURL(r.URL, stored.URL), maps.Clone(r.Headers)
	for name, value := range r.Headers {
		for storedName, storedValue := range stored.Headers {
			if value == hidden && strings.EqualFold(name, storedName) {
				r.Headers[name] = storedValue
			}
		}
	}
	return r
}

func restoreURL(shown, stored string) string {
	if shown == redactURL(stored) {
		return stored
	}
	u, err := url.Parse(strings.TrimSpace(shown))
	old, oldErr := url.Parse(stored)
	if err != nil || oldErr != nil {
		return shown
	}
	password, _ := u.User.Password()
	if oldPassword, has := old.User.Password(); has && password == hidden {
		u.User = url.UserPassword(u.User.Username(), oldPassword)
		return u.String()
	}
	return shown
}

// AmendEndpoint is [PutEndpoint] for an endpoint that was read and then edited: each credential that reads REDACTED stays as it is stored.
func AmendEndpoint(ctx context.Context, db Beginner, e Endpoint) (info EndpointInfo, created bool, err error) {
	err = change(ctx, db, func(tx pgx.Tx) error {
		stored, err := readEndpoint(ctx, tx, e.Name, "FOR NO KEY UPDATE OF endpoint")
		if err != nil && !errors.Is(err, jobs.ErrNotFound) {
			return err
		}
		info, created, err = PutEndpoint(ctx, tx, e.restored(stored.Endpoint))
		return err
	})
	return info, created, err
}

func (e Endpoint) restored(stored Endpoint) Endpoint {
	r := Request{URL: e.URL, Headers: e.Headers}.Restored(Request{URL: stored.URL, Headers: stored.Headers})
	if e.URL, e.Headers = r.URL, r.Headers; e.OAuth2 != nil && stored.OAuth2 != nil {
		client := *e.OAuth2
		if client.TokenURL = restoreURL(client.TokenURL, stored.OAuth2.TokenURL); client.ClientSecret == hidden {
			client.ClientSecret = cmp.Or(stored.OAuth2.ClientSecret, hidden)
		}
		e.OAuth2 = &client
	}
	return e
}
