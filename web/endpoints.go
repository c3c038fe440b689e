package web

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func (s *site) endpointRoutes() {
	s.page("GET /endpoints", reading, s.listEndpoints)
	s.form("/endpoint", reading, s.showEndpoint, administering, s.changeEndpoint)
}

type endpointList struct {
	Endpoints []webhook.EndpointInfo
	Pager     pager
}

func (s *site) listEndpoints(v *visit) (view, error) {
	found, next, err := webhook.Endpoints(v.Context(), s.Pool, v.part())
	return view{template: "endpoints", Section: "endpoints", Title: v.t("Endpoints"), Data: endpointList{found, pager{Next: next}}, Refresh: 3 * time.Second}, err
}

func bindEndpoint(e *request.Endpoint) bindings {
	return slices.Concat(bindings{
		bindText("url", &e.URL), bindHeaders(&e.Headers), bindText("timeout", &e.Timeout),
		bindCount("concurrency", &e.Concurrency), bindRate("rate", &e.Rate),
		bindText("oauth2_token_url", &e.OAuth2.TokenURL), bindText("oauth2_client_id", &e.OAuth2.ClientID), bindList("oauth2_scopes", &e.OAuth2.Scopes),
	}, bindSuccess(&e.Success), bindRetry(&e.Retry))
}

// endpointDraft returns the endpoint that the page's URL names, or a new one, with its facts.
func (s *site) endpointDraft(v *visit) (stored webhook.EndpointInfo, asked request.Endpoint, facts url.Values, err error) {
	if v.param("name") == "" {
		return stored, asked, nil, nil
	}
	stored, err = webhook.GetEndpoint(v.Context(), s.Pool, v.param("name"))
	asked = request.EndpointOf(stored.Endpoint)
	facts = bindEndpoint(&asked).values()
	facts.Set("Changed", exact(stored.ModifiedAt)) // A change of a credential shows in no field.
	return stored, asked, facts, err
}

func (s *site) showEndpoint(v *visit) (view, error) {
	stored, _, facts, err := s.endpointDraft(v)
	title := cmp.Or(stored.Name, v.t("New endpoint"))
	return view{template: "endpoint", Section: "endpoints", Title: title, Data: stored, Facts: facts, values: facts, Refresh: 3 * time.Second}, err
}

func (s *site) changeEndpoint(v *visit) (view, error) {
	ctx := v.Context()
	stored, asked, facts, err := s.endpointDraft(v)
	if err = cmp.Or(err, v.unchanged(facts)); err != nil {
		return view{}, err
	}
	name := cmp.Or(stored.Name, v.field("new_name"))
	switch v.field("do") {
	case "pause":
		_, err = webhook.PauseEndpoint(ctx, s.Pool, name)
	case "resume":
		_, err = webhook.ResumeEndpoint(ctx, s.Pool, name)
	case "delete":
		_, err = webhook.DeleteEndpoint(ctx, s.Pool, name)
		return redirect("/endpoints"), err
	case "save":
		if _, err = webhook.GetEndpoint(ctx, s.Pool, name); stored.Name == "" && !errors.Is(err, jobs.ErrNotFound) {
			return view{}, cmp.Or(err, nameTaken(v))
		}
		err = s.saveEndpoint(v, name, asked)
	default:
		err = v.unknownAction()
	}
	return redirect("/endpoint", "name", name), err
}

func (s *site) saveEndpoint(v *visit, name string, asked request.Endpoint) error {
	if _, err := bindEndpoint(&asked).apply(v.PostForm); err != nil {
		return err
	}
	// The secret's field is always drawn empty, which keeps it. It goes when the rest of the client does.
	if asked.OAuth2.TokenURL == "" && asked.OAuth2.ClientID == "" {
		asked.OAuth2.ClientSecret = ""
	}
	asked.OAuth2.ClientSecret = cmp.Or(v.field("oauth2_client_secret"), asked.OAuth2.ClientSecret)
	endpoint, err := asked.Parse(name)
	if err == nil {
		_, _, err = webhook.AmendEndpoint(v.Context(), s.Pool, endpoint)
	}
	return err
}
