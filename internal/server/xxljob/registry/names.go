package registry

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/duetime/duetime/jobs"
)

// maxName leaves room for an app's name in that of a lane.
const maxName = 200

// CheckApp refuses what cannot be an app's name.
func CheckApp(app string) error {
	if app == "" || len(app) > maxName {
		return jobs.Invalid("app", "must be the executors' appname, of 1 to %d bytes", maxName)
	}
	return jobs.CheckKey("app", app)
}

// ParseAddress returns an executor's address as it is stored. Without a scheme it is taken for http.
func ParseAddress(field, address string) (string, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(address, "@?#") {
		err = jobs.Invalid(field, "must be a scheme, a host and at most a path, as in http://10.0.0.7:9999/") // It may hold a password.
	}
	return address, cmp.Or(err, jobs.CheckKey(field, address))
}
