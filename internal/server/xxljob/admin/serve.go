package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/duetime/duetime/internal/server/xxljob/protocol"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

// Path is where executors call. Their admin address is the server's URL and /xxl-job-admin.
const Path = "/xxl-job-admin/api/"

const (
	maxRegistration = 4 << 10
	// maxCallbacks is generous, since an executor sends a refused batch again for ever, and a message has up to 50,000 characters.
	maxCallbacks = 32 << 20
)

// ServeHTTP answers an executor, with HTTP 200 even for an error.
func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := protocol.Reply{Code: protocol.Success}
	if err := a.serve(w, r); err != nil {
		reply = protocol.Reply{Code: protocol.Failure, Message: err.Error()}
		if _, refused := errors.AsType[*jobs.Error](err); !refused {
			a.config.Logger.Warn("cannot serve an xxl-job executor", "path", r.URL.Path, "error", err)
			reply.Message = "duetime cannot use its database: try again"
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // An executor that has gone calls again.
}

func (a *Admin) serve(w http.ResponseWriter, r *http.Request) error {
	given, want := sha256.Sum256([]byte(r.Header.Get(protocol.TokenHeader))), sha256.Sum256([]byte(a.config.Token))
	if subtle.ConstantTimeCompare(given[:], want[:]) != 1 {
		return jobs.Invalid("", "The access token is wrong: it must be duetime's DUETIME_XXL_JOB_TOKEN.")
	}
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, Path) {
	case "POST registry":
		return withBody(w, r, maxRegistration, a.register)
	case "POST registryRemove":
		return withBody(w, r, maxRegistration, a.unregister)
	case "POST callback":
		return withBody(w, r, maxCallbacks, a.storeCallbacks)
	}
	return jobs.Invalid("", "only POST to registry, registryRemove and callback is served here")
}

// withBody calls handle with a request's JSON. Unknown fields are left to later versions.
func withBody[T any](w http.ResponseWriter, r *http.Request, limit int64, handle func(context.Context, T) error) error {
	var body T
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return jobs.Invalid("body", "is over the limit of %d KiB", limit>>10)
	} else if err != nil {
		return jobs.Invalid("body", "is not the JSON of this call: %v", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), databaseTimeout)
	defer cancel()
	return handle(ctx, body)
}

// register stores a refused address too, so that the list of apps shows it. The executor logs the reply.
func (a *Admin) register(ctx context.Context, r protocol.Registration) error {
	address, err := addressOf(r)
	if err != nil {
		return err
	}
	refusal := a.refusalOf(ctx, address)
	if err := registry.Register(ctx, a.config.Pool, r.App, address, refusal); err != nil || refusal == "" {
		return err
	}
	return jobs.Invalid("registryValue", "%s", refusal)
}

func (a *Admin) unregister(ctx context.Context, r protocol.Registration) error {
	address, err := addressOf(r)
	if err != nil {
		return err
	}
	return registry.Remove(ctx, a.config.Pool, r.App, address)
}

func addressOf(r protocol.Registration) (string, error) {
	if r.Group != "EXECUTOR" {
		return "", jobs.Invalid("registryGroup", "%.80q is not EXECUTOR", r.Group)
	}
	address, err := registry.ParseAddress("registryValue", r.Address)
	return address, cmp.Or(registry.CheckApp(r.App), err)
}
