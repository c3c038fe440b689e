package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs/internal/store"
)

// silenceLimit is how long the listener goes without a word before it checks its connection.
const silenceLimit = 2 * time.Second

// listener hears the database's notifications, and replaces its connection
// when that breaks or goes silent.
type listener struct {
	model  *pgxpool.Pool
	tag    string
	logger *slog.Logger
}

func (l *listener) run(ctx context.Context, notices store.Notices) {
	for {
		err := l.listen(ctx, notices)
		if !sleep(ctx, lastRecheck, nil) {
			return
		}
		if !db.Unavailable(err) {
			l.logger.Warn("cannot listen for notifications; tasks may be up to a second late", "error", err)
			sleep(ctx, silenceLimit, nil)
		}
	}
}

func (l *listener) listen(ctx context.Context, notices store.Notices) error {
	session, err := l.connect(ctx, notices)
	if err != nil {
		return err
	}
	defer session.Conn().Close() // at once: the server may be silent

	within := func(limit time.Duration, do func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return do(ctx)
	}
	err = within(statementTimeout, func(ctx context.Context) error { return session.Exec(ctx, store.ListenSQL).Close() })
	if err == nil {
		notices.Resumed() // for whatever was announced while nothing listened
	}
	for err == nil {
		if err = within(silenceLimit, session.WaitForNotification); errors.Is(err, context.DeadlineExceeded) {
			err = within(silenceLimit, session.Ping)
		}
	}
	return err
}

func (l *listener) connect(ctx context.Context, notices store.Notices) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	config := l.model.Config()
	if config.BeforeConnect != nil { // It may supply a short-lived password.
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	config.ConnConfig.RuntimeParams["application_name"] = l.tag
	config.ConnConfig.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { notices.Deliver(n) }
	return pgconn.ConnectConfig(ctx, &config.ConnConfig.Config)
}
