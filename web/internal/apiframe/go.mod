// This is duetime's own implementation of the few names that River UI takes from
// the module below. That one has no tagged release, and a module proxy may not serve it.
// Builds in a checkout take it through go.work. `go install …@version`, and a program that imports duetime, get the original.
module github.com/riverqueue/apiframe

go 1.26.0

require github.com/go-playground/validator/v10 v10.30.5

require (
	github.com/gabriel-vasile/mimetype v1.4.15 // indirect
	github.com/go-playground/locales v0.14.1 // indirect
	github.com/go-playground/universal-translator v0.18.1 // indirect
	github.com/leodido/go-urn v1.5.0 // indirect
	golang.org/x/crypto v0.57.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	golang.org/x/text v0.42.0 // indirect
)
