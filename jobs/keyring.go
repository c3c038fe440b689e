package jobs

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
)

// sealedPrefix starts sealed text: "sealed:<key id>:<base64 of nonce and ciphertext>". No JSON starts so.
const sealedPrefix = "sealed:"

// Keyring encrypts payloads, envelopes, results and stored replies, with
// XChaCha20-Poly1305. A nil *Keyring leaves them as they are.
type Keyring struct {
	sealing string // the id of the first key
	ciphers map[string]cipher.AEAD
}

// NewKeyring takes keys of 32 bytes in base64 or hexadecimal. The first seals,
// and all open: to rotate, put a new key first, and keep the old one until its tasks are gone.
func NewKeyring(keys ...string) (*Keyring, error) {
	if len(keys) == 0 {
		return nil, errors.New("a keyring needs a key")
	}
	k := &Keyring{ciphers: make(map[string]cipher.AEAD)}
	for i, text := range keys {
		text = strings.TrimSpace(text)
		decode := base64.StdEncoding.DecodeString
		if len(text) == hex.EncodedLen(chacha20poly1305.KeySize) {
			decode = hex.DecodeString
		}
		key, decodeErr := decode(text)
		aead, err := chacha20poly1305.NewX(key)
		if decodeErr != nil || err != nil {
			return nil, fmt.Errorf("encryption key %d is not 32 bytes in base64 or hexadecimal: make one with `openssl rand -base64 32`", i+1)
		}
		digest := sha256.Sum256(append([]byte("duetime key id "), key...))
		id := hex.EncodeToString(digest[:4])
		if k.ciphers[id] = aead; i == 0 {
			k.sealing = id
		}
	}
	return k, nil
}

type keyringKey struct{}

// WithKeyring returns a context in which tasks are sealed and opened with k.
// Give it to [Runner.Run] too: a task whose key a node lacks waits, and says so.
func WithKeyring(ctx context.Context, k *Keyring) context.Context {
	return context.WithValue(ctx, keyringKey{}, k)
}

// KeyringFrom returns the context's keyring, or nil.
func KeyringFrom(ctx context.Context) *Keyring {
	k, _ := ctx.Value(keyringKey{}).(*Keyring)
	return k
}

// Seal returns JSON text in the form to store. It opens only with the same
// associated data, so it cannot be moved to another place in the database.
func (k *Keyring) Seal(text []byte, aad string) string {
	if k == nil || len(text) == 0 {
		return string(text)
	}
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	sealed := k.ciphers[k.sealing].Seal(nonce, nonce, text, []byte(aad))
	return sealedPrefix + k.sealing + ":" + base64.StdEncoding.EncodeToString(sealed)
}

// Open undoes Seal. Text that was stored without a key comes back as it is.
func (k *Keyring) Open(stored, aad string) ([]byte, error) {
	return k.open([]byte(stored), aad)
}

// open does not copy text that was stored without a key.
func (k *Keyring) open(stored []byte, aad string) ([]byte, error) {
	rest, isSealed := bytes.CutPrefix(stored, []byte(sealedPrefix))
	if len(stored) == 0 {
		return nil, nil
	} else if !isSealed {
		return stored, nil
	}
	name, encoded, _ := bytes.Cut(rest, []byte(":"))
	id := string(name)
	if k == nil || k.ciphers[id] == nil {
		return nil, fmt.Errorf("sealed with encryption key %s, which this node lacks: add it to DUETIME_ENCRYPTION_KEY", id)
	}
	const n = chacha20poly1305.NonceSizeX
	if sealed, err := base64.StdEncoding.AppendDecode(nil, encoded); err == nil && len(sealed) > n {
		if text, err := k.ciphers[id].Open(sealed[n:n], sealed[:n], sealed[n:], []byte(aad)); err == nil {
			return text, nil
		}
	}
	return nil, fmt.Errorf("sealed with encryption key %s, and altered since", id)
}

// sameKey reports whether two stored texts are sealed with one key.
func sameKey(a, b string) bool {
	head := len(sealedPrefix) + 8
	return strings.HasPrefix(a, sealedPrefix) && len(a) > head && strings.HasPrefix(b, a[:head])
}
