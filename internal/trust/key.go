// Package trust authenticates every connection with the cluster key.
package trust

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"strings"
)

const (
	keyMagic   = "dfs-key-"
	keyPrefix  = keyMagic + "v1:"
	secretSize = 32
	maxKeyFile = 4096
)

var errDamaged = errors.New("is damaged or cut short; copy it again")

// Key is the secret that all members of a cluster share, or a restricted credential.
type Key struct {
	text       string // As in its file.
	secret     []byte // Nil for a restricted credential.
	cluster    ed25519.PublicKey
	credential *Credential
	tls        *tls.Config
	version    uint16
}

// NewKey returns a random key that exists only in memory.
func NewKey() *Key {
	key, err := deriveKey(newSecret())
	if err != nil {
		panic(err) // Derivation cannot fail for a secret of the right size.
	}
	return key
}

// GenerateKey writes a new key to path, which must not exist.
func GenerateKey(path string) error { return NewKey().Save(path) }

// Save writes the key to path, which must not exist.
func (k *Key) Save(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("create key: %w", err)
	}
	_, err = fmt.Fprintln(file, k.text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("write key: %w", err)
	}
	return nil
}

// LoadKey reads a file that Save wrote.
func LoadKey(path string) (*Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, fmt.Errorf("read key: %w", err)
	}
	key, err := parseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("key file %q %w", path, err)
	}
	return key, nil
}

// Unrestricted fails with ErrNeedsKey for a restricted credential.
func (k *Key) Unrestricted() error {
	if k.credential != nil {
		return k.credential.errNeedsKey()
	}
	return nil
}

// Derive returns a secret for one purpose, the same for all holders of the cluster key.
func (k *Key) Derive(purpose string, size int) ([]byte, error) {
	if err := k.Unrestricted(); err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, k.secret, nil, "dfs secret for "+purpose, size)
}

// Fingerprint tells cluster keys apart, and is no secret.
func (k *Key) Fingerprint() []byte { return k.cluster }

func newSecret() []byte {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // Never fails.
	return secret
}

// parseKey ignores what editors and terminals add: white space and a byte order mark.
func parseKey(text string) (*Key, error) {
	text = strings.Join(strings.Fields(strings.TrimPrefix(text, "\ufeff")), "")
	if encoded, ok := strings.CutPrefix(text, credentialPrefix); ok {
		return parseCredential(encoded)
	}
	if !strings.HasPrefix(text, keyMagic) && !strings.HasPrefix(text, credentialMagic) {
		return nil, errors.New("is not a dfs key; `dfs keygen FILE` makes one")
	}
	digits, ok := strings.CutPrefix(text, keyPrefix)
	if !ok {
		return nil, errors.New("has a format that this version of dfs does not know")
	}
	secret, err := hex.DecodeString(digits)
	if err != nil || len(secret) != secretSize {
		return nil, errDamaged
	}
	return deriveKey(secret)
}

// deriveKey turns the secret into one key pair that every member presents.
func deriveKey(secret []byte) (*Key, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "dfs tls identity v1", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive key: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("derive certificate: %w", err)
	}
	return &Key{
		text: keyPrefix + hex.EncodeToString(secret), secret: secret, cluster: public, version: protocolVersion,
		tls: tlsConfig(tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private}),
	}, nil
}

func tlsConfig(certificate tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{certificate},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // Key.secure replaces the check of names and dates.
	}
}
