package email

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"time"

	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

// server is where mail is handed in.
type server struct {
	host     string
	port     int
	user     *url.Userinfo
	auth     gomail.SMTPAuthType // if there is a user
	implicit bool                // TLS from the first byte
	policy   gomail.TLSPolicy
	tls      *tls.Config
}

// parseServer never quotes the URL, which may hold a password.
func parseServer(text string) (server, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || len(u.Path) > 1 || u.Fragment != "" {
		return server{}, errors.New("must be such as smtp://user:password@host:587 or smtps://host, with any / ? # % in the password percent-encoded")
	}
	s := server{
		host: u.Hostname(), port: 587, user: u.User, implicit: u.Scheme == "smtps", policy: gomail.TLSMandatory,
		tls: &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12},
	}
	if s.implicit {
		s.port = 465
	}
	if s.port, err = strconv.Atoi(cmp.Or(u.Port(), strconv.Itoa(s.port))); err != nil || s.port < 1 || s.port > 65535 {
		return server{}, errors.New("has a port that is not 1 to 65535")
	}

	query := u.Query()
	if query.Has("ca") {
		if s.tls.RootCAs, err = readAuthority(query.Get("ca")); err != nil {
			return server{}, err
		}
	}
	address, _ := netip.ParseAddr(s.host)
	switch starttls := query.Get("starttls"); {
	case starttls == "off" && !s.implicit:
		s.policy = gomail.NoTLS
	case starttls != "":
		return server{}, errors.New("takes only starttls=off, and only after smtp://")
	case s.implicit, s.host == "localhost", address.IsLoopback():
		s.policy = gomail.TLSOpportunistic
	}
	// Discovery picks no mechanism that would send the password in the clear.
	if s.auth = gomail.SMTPAuthAutoDiscover; s.policy == gomail.NoTLS {
		s.auth = gomail.SMTPAuthPlainNoEnc
	}
	if query.Has("auth") {
		if s.user == nil {
			return server{}, errors.New("has auth, but no user and password")
		}
		if s.auth, err = parseMechanism(query.Get("auth")); err != nil {
			return server{}, err
		}
	}
	query.Del("auth")
	query.Del("ca")
	if query.Del("starttls"); len(query) > 0 {
		return server{}, errors.New("takes only the parameters auth, ca and starttls")
	}
	return s, nil
}

func readAuthority(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("names a ca that cannot be read: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("names the ca %s, which holds no PEM certificate", path)
	}
	return roots, nil
}

// withClient signs in on a connection of its own, which ends with ctx, and calls use with it.
func (s server) withClient(ctx context.Context, use func(*smtp.Client) error) error {
	ctx, closeConn := context.WithCancel(ctx)
	defer closeConn()
	dial := (&net.Dialer{}).DialContext
	if s.implicit {
		dial = (&tls.Dialer{Config: s.tls}).DialContext
	}
	deadline, _ := ctx.Deadline() // Every attempt has one.
	options := []gomail.Option{
		gomail.WithPort(s.port), gomail.WithTLSPolicy(s.policy), gomail.WithTLSConfig(s.tls), gomail.WithTimeout(max(time.Until(deadline), time.Second)),
		// The client heeds its context only while it dials.
		gomail.WithDialContextFunc(func(_ context.Context, network, _ string) (net.Conn, error) {
			conn, err := dial(ctx, network, net.JoinHostPort(s.host, strconv.Itoa(s.port)))
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		}),
	}
	if s.user != nil {
		password, _ := s.user.Password()
		options = append(options, gomail.WithSMTPAuth(s.auth), gomail.WithUsername(s.user.Username()), gomail.WithPassword(password))
	}
	client, err := gomail.NewClient(s.host, options...)
	if err != nil {
		return err
	}
	conn, err := client.DialToSMTPClientWithContext(ctx)
	if err != nil {
		return suggestMechanism(err)
	}
	// Once the server has taken the message, a failed QUIT must not send it again.
	defer func() { _ = client.CloseWithSMTPClient(conn) }()
	return use(conn)
}
