package child

import (
	"crypto/hmac"
	"crypto/md5" //nolint:gosec // Payment services still ask for it.
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // The same.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash"
	"strconv"
	"strings"

	"github.com/nlnwa/whatwg-url/url"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

func toBase64(bytes []byte) string { return base64.StdEncoding.EncodeToString(bytes) }

// decode returns the text that bytes are in a character set.
func decode(label, encoded string) (string, error) {
	charset, err := htmlindex.Get(label)
	if err != nil {
		return "", fmt.Errorf("%.80q is not a known character set", label)
	}
	text, err := decodeWith(charset, encoded)
	return strings.TrimPrefix(text, "\uFEFF"), err
}

func decodeWith(charset encoding.Encoding, encoded string) (string, error) {
	bytes, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil {
		bytes, err = charset.NewDecoder().Bytes(bytes)
	}
	return string(bytes), err
}

func random(count string) (string, error) {
	n, err := strconv.Atoi(count)
	if err != nil || n < 0 || n > 1<<16 {
		return "", fmt.Errorf("at most %d random bytes are given at a time", 1<<16)
	}
	bytes := make([]byte, n)
	rand.Read(bytes)
	return toBase64(bytes), nil
}

// digest returns the hash of some bytes or, with a key, their HMAC.
func digest(algorithm, data string, key *string) (string, error) {
	newHash := map[string]func() hash.Hash{
		"MD5": md5.New, "SHA-1": sha1.New, "SHA-256": sha256.New, "SHA-384": sha512.New384, "SHA-512": sha512.New,
	}[strings.ToUpper(algorithm)]
	if newHash == nil {
		return "", fmt.Errorf("%.80q is not one of MD5, SHA-1, SHA-256, SHA-384 and SHA-512", algorithm)
	}
	sum := newHash()
	if key != nil {
		secret, err := base64.StdEncoding.DecodeString(*key)
		if err != nil {
			return "", err
		}
		sum = hmac.New(newHash, secret)
	}
	bytes, err := base64.StdEncoding.DecodeString(data)
	sum.Write(bytes)
	return toBase64(sum.Sum(nil)), err
}

// parseURL returns the JSON of a URL's parts, or of null if it is invalid, once one of them has been
// set to a value. The part "reference" resolves the value against the URL, and an empty one sets nothing.
func parseURL(text, part, value string) (string, error) {
	u, err := url.Parse(text)
	if err == nil && part == "reference" {
		u, err = u.Parse(value)
	}
	if err != nil {
		return "null", nil //nolint:nilerr // js/url.js throws the error that the standard names.
	}
	if set := map[string]func(string){
		"protocol": u.SetProtocol, "username": u.SetUsername, "password": u.SetPassword, "host": u.SetHost, "hostname": u.SetHostname,
		"port": u.SetPort, "pathname": u.SetPathname, "search": u.SetSearch, "hash": u.SetHash,
	}[part]; set != nil {
		set(value)
	}
	parts, err := json.Marshal([]string{
		u.Href(false), u.Protocol(), u.Username(), u.Password(), u.Host(), u.Hostname(), u.Port(), u.Pathname(), u.Search(), u.Hash(),
	})
	return string(parts), err
}
