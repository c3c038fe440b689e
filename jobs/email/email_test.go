package email_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"io"
	"log"
	"log/slog"
	"mime"
	"net"
	"net/http/httptest"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
	"github.com/duetime/duetime/jobs/jobstest"
)

const (
	account = "shop:p%40ss@"
	hello   = `{"to": "ann@example.com", "subject": "Hello", "text": "Hello."}`
)

// postOffice is an SMTP server that takes a password only over TLS.
type postOffice struct {
	address, ca string
	mechanisms  []string

	mu       sync.Mutex
	letters  []letter
	refusals []int          // the codes with which to answer the next messages; 0 accepts one
	asked    map[string]int // how often each recipient has been given
}

type letter struct {
	*mail.Message
	recipients []string
}

func newPostOffice(t *testing.T, implicitTLS bool, refusals ...int) *postOffice {
	return openPostOffice(t, implicitTLS, func(o *postOffice, _ *smtp.Server) { o.refusals = refusals })
}

func openPostOffice(t *testing.T, implicitTLS bool, configure func(*postOffice, *smtp.Server)) *postOffice {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // for its certificate, which is valid for 127.0.0.1
	issuer.Close()
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	office := &postOffice{address: listener.Addr().String(), ca: filepath.Join(t.TempDir(), "ca.pem"), mechanisms: []string{sasl.Plain}, asked: map[string]int{}}
	check.OK(t, os.WriteFile(office.ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{office: office}, nil }))
	server.TLSConfig, server.ErrorLog = &tls.Config{Certificates: issuer.TLS.Certificates}, log.New(io.Discard, "", 0)
	configure(office, server)
	if implicitTLS {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() { _, _ = listener.Close(), server.Close(); serving.Wait() })
	return office
}

func (o *postOffice) url(scheme, account string) string {
	return scheme + "://" + account + o.address + "?ca=" + o.ca
}

func (o *postOffice) received() []letter {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.letters)
}

type session struct {
	office     *postOffice
	signedIn   bool
	recipients []string
}

func (s *session) AuthMechanisms() []string { return s.office.mechanisms }
func (s *session) Reset()                   { s.recipients = nil }
func (s *session) Logout() error            { return nil }

func (s *session) Auth(mechanism string) (sasl.Server, error) {
	if mechanism != sasl.Plain {
		return nil, smtp.ErrAuthFailed
	}
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.signedIn = user == "shop" && password == "p@ss"; !s.signedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(string, *smtp.MailOptions) error {
	if !s.signedIn {
		return &smtp.SMTPError{Code: 530, Message: "sign in first"}
	}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	o := s.office
	o.mu.Lock()
	defer o.mu.Unlock()
	switch o.asked[to]++; {
	case to == "nobody@example.com":
		return &smtp.SMTPError{Code: 550, Message: "no such mailbox"}
	case to == "full@example.com":
		return &smtp.SMTPError{Code: 452, Message: "the mailbox is full"}
	case to == "greylisted@example.com" && o.asked[to] <= 1, to == "slow@example.com" && o.asked[to] <= 2:
		return &smtp.SMTPError{Code: 450, Message: "try again later"}
	}
	s.recipients = append(s.recipients, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	o := s.office
	o.mu.Lock()
	defer o.mu.Unlock()
	o.letters = append(o.letters, letter{check.Must(mail.ReadMessage(bytes.NewReader(check.Must(io.ReadAll(r))))), s.recipients})
	if n := len(o.letters); n <= len(o.refusals) && o.refusals[n-1] != 0 {
		return &smtp.SMTPError{Code: o.refusals[n-1], Message: "not this one"}
	}
	return nil
}

// send gives a task two attempts, and returns it as it ended.
func send(t *testing.T, url, payload string, options ...jobs.Option) jobs.Info {
	t.Helper()
	pool, runner := schedule(t, url, payload, options...)
	jobstest.Advance(t, pool, runner, time.Hour)
	return check.Must(jobs.Get(t.Context(), pool, "k"))
}

// schedule adds the task k to a new database, and returns a runner that can send it.
func schedule(t *testing.T, url, payload string, options ...jobs.Option) (*pgxpool.Pool, *jobs.Runner) {
	t.Helper()
	pool := jobstest.Database(t)
	runner := jobs.NewRunner(pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	check.OK(t, email.Handle(runner, email.Config{URL: url, From: "Shop <shop@example.com>"}))
	spec := jobs.Spec{Executor: email.Name, Key: "k", Content: jobs.Content{RawPayload: []byte(payload)}, Retry: jobs.Retry{MaxAttempts: 2}, Unregistered: true}
	check.Must(jobs.Add(t.Context(), pool, spec.With(options...)))
	return pool, runner
}

func TestMailIsSentOverTLSWithAPasswordAndAPrivateAuthority(t *testing.T) {
	for _, scheme := range []string{"smtp", "smtps"} {
		t.Run(scheme, func(t *testing.T) {
			office := newPostOffice(t, scheme == "smtps")
			task := send(t, office.url(scheme, account), `{"to": "张三 <zhang@example.com>, ann@example.com", "bcc": ["audit@example.com"],
				"subject": "优惠券 expires", "text": "Soon.\r\n.\r\nReally.", "html": "<p>Soon.</p>"}`)
			check.Equal(t, "its state, after "+task.LastError, task.State, jobs.Succeeded)
			got := office.received()[0]
			subject := check.Must(new(mime.WordDecoder).DecodeHeader(got.Header.Get("Subject")))
			body := string(check.Must(io.ReadAll(got.Body)))
			check.Equal(t, "the subject", subject, "优惠券 expires")
			check.Contains(t, "the body", body, "Really.", "<p>Soon.</p>")
			if len(got.recipients) != 3 || got.Header.Get("Bcc") != "" || check.Must(got.Header.AddressList("To"))[0].Name != "张三" {
				t.Errorf("sent to %q with %v", got.recipients, got.Header)
			}
		})
	}
}

func TestATemporaryRefusalIsTriedAgainWithTheSameMessageID(t *testing.T) {
	office := newPostOffice(t, false, 451)
	task, got := send(t, office.url("smtp", account), hello), office.received()
	if task.State != jobs.Succeeded || len(got) != 2 || got[0].Header.Get("Message-ID") != got[1].Header.Get("Message-ID") {
		t.Errorf("%s after %+v", task.State, got)
	}
}

func TestOnlyTheTasksOwnFaultFailsItAtOnce(t *testing.T) {
	office := newPostOffice(t, false, 554)
	url := office.url("smtp", account)
	for _, c := range []struct {
		url, payload, cause string
		attempts            int
	}{
		{url, hello, "554", 1},
		{url, `{"to": "nobody@example.com", "text": "x"}`, "no such mailbox", 1},
		{url, `{"to": "ann@example.com", "subject": "Hi\r\nBcc: eve@example.com", "text": "x"}`, "subject: has a line break", 1},
		{url, `{"to": "ann@example.com\r\nBcc: eve@example.com", "text": "x"}`, "is not an address", 1},
		{url, `{"to": "ann@example.com", "body": "x"}`, `unknown field "body"`, 1},
		{office.url("smtp", "shop:guess@"), hello, "535", 2},
		{office.url("smtp", ""), hello, "530", 2},
		{"smtp://" + account + office.address, hello, "certificate", 2},
	} {
		task := send(t, c.url, c.payload)
		if task.State != jobs.Failed || task.Attempts != c.attempts || !strings.Contains(task.LastError, c.cause) || strings.Contains(task.LastError, "guess") {
			t.Errorf("%s after %d attempts with %q, want %d and %q", task.State, task.Attempts, task.LastError, c.attempts, c.cause)
		}
	}
	check.Equal(t, "the messages that got through", len(office.received()), 1)
}

func TestASilentServerIsGivenUpAtTheTimeout(t *testing.T) {
	t.Parallel()
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	if task := send(t, "smtp://"+listener.Addr().String(), hello, jobs.Timeout(100*time.Millisecond)); !strings.HasPrefix(task.LastError, "timeout after 100ms") {
		t.Errorf("ended with %q", task.LastError)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{"", "localhost:25", "http://u:hunter2@localhost", "smtp://u:hunter2/x@localhost", "smtp://u:hunter2@localhost:0",
		"smtp://u:hunter2@localhost?tls=no", "smtp://u:hunter2@localhost?auth=hunter2", "smtp://localhost?auth=plain",
		"smtp://u:hunter2@localhost?ca=" + t.TempDir()} {
		err := email.Handle(jobs.NewRunner(nil, jobs.Config{}), email.Config{URL: url, From: "shop@example.com"})
		check.ErrorContains(t, err, "the SMTP URL")
		check.Omits(t, "the refusal of "+url, err.Error(), "hunter2")
	}
}
