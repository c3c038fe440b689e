// Package resource describes the named things that an operator declares, such as queues and calendars.
//
// Each has a file with one [Descriptor], and a line in [All]. Its routes, its usual commands,
// apply and dump are made from that descriptor, so they cannot disagree. A console page can be made from it too.
package resource

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/apply"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

// DB is a pool or a transaction.
type DB interface {
	jobs.DB
	postgres.Beginner
}

// A Store is where items are kept, and the rules by which their bodies are read.
type Store struct {
	DB    DB
	Rules request.Rules
}

// Info is the part of a descriptor that does not depend on its types.
type Info struct {
	Name   string // of its group of commands, and of its subjects in the audit trail
	Plural string // in its routes, and in a document
	// Read and Write are what a token needs to get or list it, and to change it.
	Read, Write tokens.Need
	// Columns are the fields that its list command prints.
	Columns []string
	// LongFields are those that its other commands print only as JSON.
	LongFields []string
}

// The usual needs.
var (
	reader = tokens.Need{Scope: tokens.Read}
	admin  = tokens.Need{Scope: tokens.Admin, ClusterWide: true}
)

func (i Info) info() Info { return i }

// Subject names an item in the audit trail.
func (i Info) Subject(name string) string { return i.Name + ":" + name }

// A Descriptor is a resource whose items are stored as S, declared with a body B, and shown by the API as V.
// Its functions check their input, and those that change an item write the audit entry.
type Descriptor[S, B, V any] struct {
	Info

	Get    func(ctx context.Context, db jobs.DB, name string) (S, error)
	Put    func(ctx context.Context, s Store, name string, body B) (stored S, created bool, err error)
	Delete func(ctx context.Context, db postgres.Beginner, name string) (S, error)
	// Either Page or List lists the items, in order of name.
	Page func(context.Context, jobs.DB, jobs.Page) (items []S, next string, err error)
	List func(context.Context, jobs.DB) ([]S, error)
	// Amend, if set, is Put for a body that came from BodyOf: each secret that reads REDACTED stays as it is stored.
	Amend func(ctx context.Context, s Store, name string, body B, old S) (stored S, created bool, err error)
	// Actions are its other changes that take nothing but a name.
	Actions []Action[S]

	// Either View or ViewAt, which is given the database's time, shows an item. It must hide every secret.
	View   func(S) V
	ViewAt func(S, time.Time) V
	// Each of these needs only an ID and a summary. Without an ID, there is no such route.
	GetRoute, ListRoute, PutRoute, DeleteRoute rest.Operation
	// OtherRoutes, if set, adds the routes that are particular to the resource.
	OtherRoutes func(rest.Router, Store)

	// The rest is for a resource that a document can declare.

	// Section returns its field of a document.
	Section func(*Document) *apply.Bodies[B]
	NameOf  func(S) string
	// BodyOf returns the body that declares a stored item. It must hide every secret.
	BodyOf func(S) B
	// ListDeclared, if set, is what apply and dump read in place of Page or List.
	ListDeclared func(context.Context, jobs.DB) ([]S, error)
	Apply        apply.Options[S, B]
}

// An Action is a change such as a pause. Its route is a POST to the item's path, followed by its name.
type Action[S any] struct {
	Name  string
	Route rest.Operation
	Do    func(ctx context.Context, db jobs.DB, name string) (S, error)
}

// Save stores a body that came from BodyOf and was then edited. For a new item, old is zero.
func (d Descriptor[S, B, V]) Save(ctx context.Context, s Store, name string, body B, old S) (stored S, err error) {
	if d.Amend != nil {
		stored, _, err = d.Amend(ctx, s, name, body, old)
	} else {
		stored, _, err = d.Put(ctx, s, name, body)
	}
	return stored, err
}

// section returns nil for a resource that no document can declare.
func (d Descriptor[S, B, V]) section(document *Document, rules request.Rules) apply.Section {
	if d.Section == nil {
		return nil
	}
	return apply.TypedSection[S, B]{
		Name: d.Plural, Bodies: d.Section(document), Read: d.Read, Write: d.Write, List: d.byName, BodyOf: d.BodyOf, Options: d.Apply,
		Put: func(ctx context.Context, tx pgx.Tx, name string, body B, old S) (S, error) {
			return d.Save(ctx, Store{tx, rules}, name, body, old)
		},
		Delete: func(ctx context.Context, tx pgx.Tx, name string) error {
			_, err := d.Delete(ctx, tx, name)
			return err
		},
	}
}

func (d Descriptor[S, B, V]) byName(ctx context.Context, db jobs.DB) (map[string]S, error) {
	list := d.all
	if d.ListDeclared != nil {
		list = d.ListDeclared
	}
	items, err := list(ctx, db)
	byName := make(map[string]S, len(items))
	for _, item := range items {
		byName[d.NameOf(item)] = item
	}
	return byName, err
}

// all reads the list to its end.
func (d Descriptor[S, B, V]) all(ctx context.Context, db jobs.DB) (all []S, err error) {
	if d.Page == nil {
		return d.List(ctx, db)
	}
	for page := (jobs.Page{Limit: jobs.MaxPage}); ; {
		items, next, err := d.Page(ctx, db, page)
		if all, page.Cursor = append(all, items...), next; err != nil || next == "" {
			return all, err
		}
	}
}
