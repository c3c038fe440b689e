package jvm

import "net/url"

// URL returns the JDBC form of a postgres:// URL.
func URL(database string) (string, error) {
	u, err := url.Parse(database)
	if err != nil {
		return "", err
	}
	password, _ := u.User.Password()
	return "jdbc:postgresql://" + u.Host + u.Path + "?" + url.Values{"user": {u.User.Username()}, "password": {password}}.Encode(), nil
}
