package web

import (
	"github.com/duetime/duetime/app/tokens"
)

func (s *site) tokenRoutes() {
	s.form("/tokens", administering, s.listTokens, administering, s.changeTokens)
}

type tokenList struct {
	Tokens []tokens.Token
	Issued *tokens.Issued
}

func (s *site) listTokens(v *visit) (view, error) {
	list, err := s.Tokens.List(v.Context())
	return tokenPage(v, tokenList{Tokens: list}), err
}

func tokenPage(v *visit, list tokenList) view {
	return view{template: "tokens", Section: "tokens", Title: v.t("Tokens"), Data: list}
}

func (s *site) changeTokens(v *visit) (view, error) {
	ctx := v.Context()
	if v.PostForm.Has("revoke") {
		_, err := s.Tokens.Revoke(ctx, v.PostFormValue("revoke"))
		return redirect("/tokens"), err
	}
	// Listed first, so that nothing can fail between making the secret and showing it.
	list, err := s.Tokens.List(ctx)
	if err != nil {
		return view{}, err
	}
	spec := tokens.Spec{Name: v.field("name"), Scope: tokens.Scope(v.field("scope")), KeyPrefix: v.field("key_prefix")}
	if queues := v.field("queues"); queues != "" {
		spec.Queues = names(queues)
	}
	issued, err := s.Tokens.Issue(ctx, spec)
	return tokenPage(v, tokenList{append(list, issued.Token), &issued}), err
}
