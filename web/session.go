package web

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/duetime/duetime/app/tokens"
)

// The cookie holds the token itself, so a session has its rights and ends with its revocation.
const cookieName = "duetime_session"

var (
	//go:embed signin.html
	signInSource string
	signInPage   = template.Must(template.New("sign-in").Parse(signInSource))
)

// guard lets through a caller who meets the need, by cookie or bearer, with the token in the context.
func (s *site) guard(need tokens.Need, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, err := s.authenticate(r.Context(), cmp.Or(tokens.Bearer(r.Header), sessionOf(r)))
		wantsPage := r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
		switch refusal := token.Allow(need); {
		case errors.Is(err, tokens.ErrUnknown) && wantsPage:
			http.Redirect(w, r, s.Prefix+"/sign-in?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
		case errors.Is(err, tokens.ErrUnknown):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case err != nil:
			s.unavailable(w, err)
		case refusal != nil:
			http.Error(w, refusal.Error(), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r.WithContext(tokens.With(r.Context(), token)))
		}
	})
}

func (s *site) authenticate(ctx context.Context, text string) (tokens.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return s.Tokens.Authenticate(ctx, text)
}

func (s *site) unavailable(w http.ResponseWriter, err error) {
	s.Logger.Warn("page found the database unavailable", "error", err)
	w.Header().Set("Retry-After", "1")
	http.Error(w, "the database is away: try again", http.StatusServiceUnavailable)
}

func sessionOf(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	text, _ := url.QueryUnescape(cookie.Value)
	return text
}

func (s *site) cookie(r *http.Request, text string) *http.Cookie {
	return &http.Cookie{
		Name: cookieName, Value: url.QueryEscape(text), Path: s.Prefix + "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

func (s *site) showSignIn(w http.ResponseWriter, r *http.Request) {
	s.renderSignIn(w, r, http.StatusOK)
}

func (s *site) renderSignIn(w http.ResponseWriter, r *http.Request, status int) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; form-action 'self'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_ = signInPage.Execute(w, struct {
		Prefix, Next string
		Refused      bool
	}{s.Prefix, r.FormValue("next"), status != http.StatusOK})
}

func (s *site) signIn(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	text := strings.TrimSpace(r.PostFormValue("token"))
	switch _, err := s.authenticate(r.Context(), text); {
	case errors.Is(err, tokens.ErrUnknown):
		s.renderSignIn(w, r, http.StatusUnauthorized)
	case err != nil:
		s.unavailable(w, err)
	default:
		http.SetCookie(w, s.cookie(r, text))
		http.Redirect(w, r, s.Prefix+localPath(r.PostFormValue("next")), http.StatusSeeOther)
	}
}

// localPath returns next if it cannot lead to another site. A browser reads \ as /, and drops control characters.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request) {
	cookie := s.cookie(r, "")
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	http.Redirect(w, r, s.Prefix+"/sign-in", http.StatusSeeOther)
}
