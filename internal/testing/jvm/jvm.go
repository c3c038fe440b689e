// Package jvm compiles the Java client, and programs that use it, for the tests and the benchmark.
package jvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrMissing means that this machine lacks the JDK or one of the libraries.
var ErrMissing = errors.New("a part of the Java tools is not installed")

// libraries are the jars of Debian's packages, as .ci/run installs them.
var libraries = strings.Fields(`postgresql HikariCP slf4j-api slf4j-nop
	spring3-core spring3-beans spring3-jdbc spring3-transaction commons-logging
	junit-jupiter-api junit-jupiter-engine junit-jupiter-params junit-platform-commons junit-platform-console junit-platform-engine
	junit-platform-launcher junit-platform-reporting opentest4j apiguardian-api picocli univocity-parsers`)

// Jar returns the path at which a library should be.
func Jar(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("DUETIME_TEST_JARS"), "/usr/share/java"), name+".jar")
}

// Classes is a class path that has been built.
type Classes struct{ path string }

// Build compiles the client of a checkout, and the files that match the patterns, into dir. Any warning fails it.
func Build(ctx context.Context, checkout, dir string, patterns ...string) (Classes, error) {
	if _, err := exec.LookPath("javac"); err != nil {
		return Classes{}, fmt.Errorf("%w: %w", ErrMissing, err)
	}
	path := []string{dir}
	for _, name := range libraries {
		jar := Jar(name)
		if _, err := os.Stat(jar); err != nil {
			return Classes{}, fmt.Errorf("%w: %w", ErrMissing, err)
		}
		path = append(path, jar)
	}
	classes := Classes{strings.Join(path, string(os.PathListSeparator))}

	// Two kinds of warning are not about the code: that Java 8 is old, and that a jar's manifest names an optional one.
	args := []string{"--release", "8", "-Xlint:all,-options,-path", "-Werror", "-encoding", "UTF-8", "-d", dir, "-cp", classes.path}
	for _, pattern := range append(patterns, filepath.Join(checkout, "clients/java/src/main/java/io/github/duetime/*.java")) {
		files, err := filepath.Glob(pattern)
		if err != nil || len(files) == 0 {
			return Classes{}, fmt.Errorf("no file matches %s", pattern)
		}
		args = append(args, files...)
	}
	if output, err := exec.CommandContext(ctx, "javac", args...).CombinedOutput(); err != nil {
		return Classes{}, fmt.Errorf("javac: %w\n%s", err, output)
	}
	return classes, nil
}

// Command returns the command that runs a class.
func (c Classes) Command(ctx context.Context, class string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "java", slices.Concat([]string{"-cp", c.path, class}, args)...)
}
