package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

// fetchTimeout limits a request for a token. Many attempts may wait for it, so it is none of theirs.
const fetchTimeout = 30 * time.Second

// tokenSource holds an OAuth2 client's one access token.
type tokenSource struct {
	config  *clientcredentials.Config
	client  *http.Client
	fetches singleflight.Group
	current atomic.Pointer[accessToken]
}

type accessToken struct {
	text    string
	renewAt time.Time // zero if it names no expiry
}

// newTokenSource sends its requests through transport, and so under the address policy. It follows no redirect.
func newTokenSource(client OAuth2, transport http.RoundTripper) *tokenSource {
	return &tokenSource{
		config: &clientcredentials.Config{TokenURL: client.TokenURL, ClientID: client.ClientID, ClientSecret: client.ClientSecret, Scopes: client.Scopes},
		client: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// get returns the token, and fetches one if there is none that is usable. The one that the receiver has refused, if any, is not.
func (s *tokenSource) get(ctx context.Context, refused *accessToken) (*accessToken, error) {
	if refused != nil {
		s.current.CompareAndSwap(refused, nil)
	}
	if token := s.usable(); token != nil {
		return token, nil
	}
	fetched := s.fetches.DoChan("", func() (any, error) {
		if token := s.usable(); token != nil {
			return token, nil // A fetch has just ended.
		}
		return s.fetch()
	})
	select {
	case result := <-fetched:
		token, _ := result.Val.(*accessToken)
		return token, result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for an OAuth2 token: %w", ctx.Err())
	}
}

func (s *tokenSource) usable() *accessToken {
	if token := s.current.Load(); token != nil && (token.renewAt.IsZero() || time.Now().Before(token.renewAt)) {
		return token
	}
	return nil
}

func (s *tokenSource) fetch() (*accessToken, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, s.client), fetchTimeout)
	defer cancel()
	issued, err := s.config.Token(ctx)
	// The library's errors quote the server's body, or the URL. Either may hold a secret.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = errors.New(strings.TrimSpace(fmt.Sprintf("the server answered %d %.40s", refusal.Response.StatusCode, mask(refusal.ErrorCode, []string{s.config.ClientSecret}))))
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("fetch an OAuth2 token: %w", err)
	}
	token := &accessToken{text: issued.AccessToken}
	if !issued.Expiry.IsZero() {
		token.renewAt = issued.Expiry.Add(-min(time.Until(issued.Expiry)/10, time.Minute))
	}
	s.current.Store(token)
	return token, nil
}
