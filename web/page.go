package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/functions"
	"github.com/duetime/duetime/jobs"
)

const (
	// databaseTimeout is how long a page waits for the database.
	databaseTimeout = 10 * time.Second
	// replyTimeout is how long a browser then has to take the page.
	replyTimeout = 30 * time.Second
	// maxForm leaves room for a payload in which every byte is percent-encoded.
	maxForm  = 4 * jobs.MaxPayload
	pageSize = 50
)

// A visit is one request, and who makes it.
type visit struct {
	*http.Request
	viewer
	w     http.ResponseWriter
	token tokens.Token
}

// A view is a handler's answer: a template with its data, or a redirection.
type view struct {
	template string
	Section  string // of the navigation
	Title    string
	Data     any
	// Refresh is how often an open, visible page reads itself again; never, if zero.
	Refresh time.Duration
	// Problem is why the request was refused.
	Problem error
	goTo    string
}

type handler func(*visit) (view, error)

// redirect leads to a path of the console, with a query of names and values.
func redirect(path string, query ...string) view { return view{goTo: link(path, query...)} }

// link leaves out the names whose values are empty.
func link(path string, query ...string) string {
	values := url.Values{}
	for i := 0; i+1 < len(query); i += 2 {
		if query[i+1] != "" {
			values.Set(query[i], query[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// param returns a value of the URL exactly: a key may end in a space.
func (v *visit) param(name string) string { return v.URL.Query().Get(name) }

// field returns what was typed into a form.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.FormValue(name), "\r\n", "\n"))
}

// names reads a list that was typed with commas or spaces. A Chinese keyboard types the other two commas.
func names(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",，、", r) })
}

func (v *visit) may(need tokens.Need) bool { return v.token.Allow(need) == nil }

// page adds a route for callers who meet the need.
func (s *site) page(pattern string, need tokens.Need, show handler) {
	s.slowPage(pattern, need, databaseTimeout, show)
}

// slowPage is page with a time limit of its own.
func (s *site) slowPage(pattern string, need tokens.Need, limit time.Duration, show handler) {
	s.mux.Handle(pattern, s.guard(need, func(v *visit) {
		ctx, cancel := context.WithTimeout(v.Context(), limit)
		defer cancel()
		_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(limit + replyTimeout)) // Not every writer has one.
		v.Request = v.WithContext(ctx)
		s.answer(v, show)
	}))
}

// form adds a page whose forms post back to its own URL. If act is refused, the
// page is shown again, with the cause and with what was typed.
func (s *site) form(path string, toShow tokens.Need, show handler, toAct tokens.Need, act handler) {
	s.page("GET "+path, toShow, show)
	s.page("POST "+path, toAct, orAgain(act, show))
}

func orAgain(act, show handler) handler {
	return func(v *visit) (view, error) {
		next, problem := act(v)
		if !refused(problem) {
			return next, problem
		}
		again, err := show(v)
		again.Problem = problem
		return again, err
	}
}

func (s *site) answer(v *visit, handle handler) {
	var next view
	err := v.readForm()
	if err == nil {
		v.now, err = jobs.Now(v.Context(), s.Pool)
	}
	if err == nil {
		next, err = handle(v)
	}
	if err != nil {
		s.refuse(v, err)
		return
	}
	s.render(v, next)
}

func (v *visit) readForm() error {
	limit, tooMuch := int64(maxForm), v.t("The form is too large: a payload may have 256 KiB.")
	if strings.HasPrefix(v.URL.Path, "/function") {
		limit, tooMuch = 4*functions.MaxSource, v.t("The form is too large: a source may have 4 MiB.")
	}
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	err := v.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &jobs.Error{Kind: jobs.ErrTooLarge, Detail: tooMuch}
	} else if err != nil {
		return jobs.Invalid("", "%v", err)
	}
	return nil
}

func (s *site) refuse(v *visit, err error) {
	s.render(v, view{template: "problem", Title: v.t("That did not work"), Problem: s.shown(v, err)})
}

// shown returns a refusal as it is. Any other error is only logged, since it may name the database's address.
func (s *site) shown(v *visit, err error) error {
	if refused(err) {
		return err
	}
	if !errors.Is(err, context.Canceled) {
		s.Logger.Warn("console page failed", "route", v.Pattern, "error", err)
	}
	detail := v.t("The server failed: its log has the cause.")
	if request.Status(err) == http.StatusServiceUnavailable {
		v.w.Header().Set("Retry-After", "1")
		detail = v.t("The database did not answer. Try again; the server's log has the cause.")
	}
	return &jobs.Error{Kind: err, Detail: detail}
}

// refused reports whether the request was at fault.
func refused(err error) bool {
	_, is := errors.AsType[*jobs.Error](err)
	return is
}

func (v *visit) unknownAction() error {
	return jobs.Invalid("do", "%.80q is not an action of this page", v.field("do"))
}

// zoneName is the zone of a time that was typed without one.
func (v *visit) zoneName() string { return cmp.Or(v.field("timezone"), v.zone.String()) }
