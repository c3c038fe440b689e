// Package releases is tests alone. They hold each build to what releases have
// promised: that programs keep working, and that stored data keeps opening.
//
// Before a release, record what it adds:
//
//	go test ./internal/testing/releases -record
//
// That only ever appends to testdata/names.txt, and stores a database if the schema has a new version.
package releases
