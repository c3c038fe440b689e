package app

import (
	"context"

	"github.com/duetime/duetime/internal/server/xxljob/admin"
	"github.com/duetime/duetime/jobs"
)

// addXXLJob makes the node an admin for xxl-job's executors, if their token is configured.
func (s *Server) addXXLJob(ctx context.Context, runner *jobs.Runner) (err error) {
	c := s.config
	if c.XXLJobToken == "" {
		return nil
	}
	s.xxlJob, err = admin.New(ctx, admin.Config{
		Token: c.XXLJobToken, Policy: c.addresses, RootCAs: c.callbackCAs, Pool: s.db.pool, Model: s.db.plain, Keyring: c.keyring, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	s.onStop(s.xxlJob.Close)
	s.xxlJob.Handle(runner)
	return nil
}
