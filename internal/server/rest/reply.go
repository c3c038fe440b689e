package rest

import (
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duetime/duetime/jobs/when"
)

// Reply is a handler's output.
type Reply[T any] struct {
	Status int
	Body   T
}

// OK answers 200.
func OK[T any](value T) *Reply[T] { return &Reply[T]{http.StatusOK, value} }

// CreatedOr answers 201 for what is new, and 200 for what was there already.
func CreatedOr[T any](created bool, value T) *Reply[T] {
	if created {
		return &Reply[T]{http.StatusCreated, value}
	}
	return OK(value)
}

// Instant is a time on its way out. A pointer to one is null when absent.
type Instant string

// TransformSchema describes the type in the OpenAPI document.
func (Instant) TransformSchema(_ huma.Registry, s *huma.Schema) *huma.Schema {
	s.Format = "date-time"
	return s
}

// InstantOf writes a time as the API does.
func InstantOf(t time.Time) Instant { return Instant(when.FormatInstant(t)) }

// InstantOrNull returns nil for the zero time.
func InstantOrNull(t time.Time) *Instant {
	if t.IsZero() {
		return nil
	}
	return new(InstantOf(t))
}

// OrNull returns nil for the zero value.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// List is a reply of several things.
type List[T any] struct {
	Items []T `json:"items" nullable:"false"`
}

// Page is a part of a list.
type Page[T any] struct {
	Items      []T     `json:"items" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page."`
}

// PageOf returns the view of each item, and the next page's cursor, which is empty at the end.
func PageOf[S, T any](items []S, view func(S) T, next string) Page[T] {
	return Page[T]{ListOf(items, view).Items, OrNull(next)}
}

// ListOf returns the view of each item.
func ListOf[S, T any](items []S, view func(S) T) List[T] {
	l := List[T]{Items: make([]T, len(items))}
	for i, item := range items {
		l.Items[i] = view(item)
	}
	return l
}
