package webhook

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/duetime/duetime/jobs"
)

// NewSecret returns a new signing secret: whsec_, and 32 random bytes in base64.
func NewSecret() string {
	key := make([]byte, 32)
	rand.Read(key)
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// keys are the secrets that sign one callback.
type keys []*standardwebhooks.Webhook

func parseSecrets(secrets ...string) (keys, error) {
	if len(secrets) == 0 {
		return nil, errors.New("callbacks need a signing secret: make one with webhook.NewSecret")
	}
	parsed := make(keys, len(secrets))
	for i, secret := range secrets {
		var err error
		if parsed[i], err = standardwebhooks.NewWebhook(strings.TrimSpace(secret)); err != nil {
			return nil, fmt.Errorf("webhook secret %d is not whsec_ followed by base64: make one with `echo whsec_$(openssl rand -base64 32)`", i+1)
		}
	}
	return parsed, nil
}

func (k keys) sign(header http.Header, task jobs.Info, body []byte) error {
	// A task's id is unique only in its database, and a receiver may hear from several.
	id := "msg_" + strconv.FormatInt(task.ID, 10) + "_" + strconv.FormatInt(task.CreatedAt.UnixMicro(), 36)
	now := time.Now()
	signatures := make([]string, len(k))
	for i, key := range k {
		var err error
		if signatures[i], err = key.Sign(id, now, body); err != nil {
			return fmt.Errorf("sign the callback: %w", err)
		}
	}
	header["Webhook-Id"] = []string{id}
	header["Webhook-Timestamp"] = []string{strconv.FormatInt(now.Unix(), 10)}
	header["Webhook-Signature"] = []string{strings.Join(signatures, " ")}
	return nil
}

// signers finds the keys for a request.
type signers struct {
	own      keys
	secretOf func(ctx context.Context, signer string) (string, error)
	known    sync.Map // signer → keys
}

func (s *signers) keysOf(ctx context.Context, signer string) (keys, error) {
	if signer == "" {
		return s.own, nil
	}
	if known, ok := s.known.Load(signer); ok {
		return known.(keys), nil
	}
	if s.secretOf == nil {
		return nil, fmt.Errorf("this node cannot sign for %q: its webhook.Config has no SecretOf", signer)
	}
	secret, err := s.secretOf(ctx, signer)
	if err != nil {
		return nil, err
	}
	parsed, err := parseSecrets(secret)
	if err == nil {
		s.known.Store(signer, parsed)
	}
	return parsed, err
}
