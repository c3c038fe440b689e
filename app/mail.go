package app

import (
	"errors"

	"github.com/duetime/duetime/app/internal/alerts"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
)

// addMailAndAlerts gives the runner whichever of the two are configured.
func (c Config) addMailAndAlerts(runner *jobs.Runner) error {
	if c.SMTPURL != "" {
		if err := email.Handle(runner, email.Config{URL: c.SMTPURL, From: c.MailFrom}); err != nil {
			return named("DUETIME_SMTP_URL and DUETIME_MAIL_FROM", err)
		}
	} else if c.AlertEmail != "" {
		return errors.New("DUETIME_ALERT_EMAIL needs a mail server: set DUETIME_SMTP_URL and DUETIME_MAIL_FROM")
	}
	return alerts.Watch(runner, alerts.Config{URL: c.AlertURL, Email: c.AlertEmail, Behind: c.AlertBehind, Every: c.AlertEvery})
}
