package app

import (
	"github.com/duetime/duetime/internal/egress"
	"github.com/duetime/duetime/internal/server/alerts"
	"github.com/duetime/duetime/jobs"
)

// addAlerts has the runner raise alerts, and warn of what it cannot do. A chat service is reached as a callback's receiver is.
func (s *Server) addAlerts(runner *jobs.Runner) (err error) {
	c := s.config
	alerts.WarnOfUnworkedQueues(runner, c.Logger)
	if c.SMTPURL == "" {
		alerts.WarnOfUnsentMail(runner, c.Logger)
	}
	s.alerts, err = alerts.Watch(runner, alerts.Config{
		URL: c.AlertURL, Format: c.AlertFormat, Secret: c.AlertSecret, Transport: egress.NewTransport(c.addresses, c.callbackCAs, 1),
		Email: c.AlertEmail, CanMail: c.SMTPURL != "", Behind: c.AlertBehind, Every: c.AlertEvery,
	})
	return err
}
