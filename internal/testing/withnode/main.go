// Command withnode runs a command, such as a client's test runner, beside a node on a throwaway PostgreSQL.
// Run it from the repository's root:
//
//	go run ./internal/testing/withnode mvn -f clients/java verify
//
// The command finds them in its environment:
//
//	DUETIME_TEST_NODE_URL              the HTTP API
//	DUETIME_TEST_NODE_TOKEN            its admin token
//	DUETIME_TEST_SERVICE_DATABASE_URL  the database, for a role that may create tables and has only the manual's grants
//
// These are not the names that the product reads, so a client's tests can never reach a developer's own server.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/db/local"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: withnode command [argument ...]")
	}
	if err := run(context.Background(), exec.Command(os.Args[1], os.Args[2:]...)); err != nil {
		log.Fatal("withnode: ", err)
	}
}

func run(ctx context.Context, command *exec.Cmd) (err error) {
	postgres, err := local.StartTemp(ctx, "max_connections=400")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()

	dir, err := os.MkdirTemp("", "duetime-node-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node, err := app.Start(ctx, app.Config{
		Database: app.Database{DatabaseURL: postgres.URL(), DataDir: dir},
		Listen:   "127.0.0.1:0",
		Lease:    time.Minute, // A busy machine must not pass for a dead node.
		Logger:   slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Stop()) }()

	serviceURL, err := createServiceRole(ctx, node.Pool())
	if err != nil {
		return fmt.Errorf("create the service's role: %w", err)
	}
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Env = append(os.Environ(),
		"DUETIME_TEST_NODE_URL="+node.URL(), "DUETIME_TEST_NODE_TOKEN="+node.Token(), "DUETIME_TEST_SERVICE_DATABASE_URL="+serviceURL)
	return command.Run()
}

// createServiceRole gives the manual's role, checkout, its grants for the SQL functions, and returns its URL.
func createServiceRole(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	manual, err := os.ReadFile("docs/database.md")
	if err != nil {
		return "", err
	}
	grants := regexp.MustCompile(`GRANT (USAGE ON SCHEMA|EXECUTE) [^;]* TO checkout;`).FindAllString(string(manual), -1)
	password := rand.Text()
	create := "CREATE ROLE checkout LOGIN PASSWORD '" + password + "'; GRANT ALL ON SCHEMA public TO checkout;"
	if _, err := pool.Exec(ctx, create+strings.Join(grants, "")); err != nil {
		return "", err
	}
	address, err := url.Parse(pool.Config().ConnString())
	if err != nil {
		return "", err
	}
	address.User = url.UserPassword("checkout", password)
	return address.String(), nil
}
