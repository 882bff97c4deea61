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

// Key is the secret that all members of a cluster share.
type Key struct {
	tls     *tls.Config
	version uint16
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
func GenerateKey(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("create key: %w", err)
	}
	_, err = fmt.Fprintf(file, "%s%x\n", keyPrefix, newSecret())
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("write key: %w", err)
	}
	return nil
}

// LoadKey reads a file that GenerateKey wrote.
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
	secret, err := parseSecret(string(text))
	if err != nil {
		return nil, fmt.Errorf("key file %q %w", path, err)
	}
	return deriveKey(secret)
}

func newSecret() []byte {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // Never fails.
	return secret
}

// parseSecret ignores what editors and terminals add: white space and a byte order mark.
func parseSecret(text string) ([]byte, error) {
	text = strings.Join(strings.Fields(strings.TrimPrefix(text, "\ufeff")), "")
	if !strings.HasPrefix(text, keyMagic) {
		return nil, errors.New("is not a dfs key; `dfs keygen FILE` makes one")
	}
	digits, ok := strings.CutPrefix(text, keyPrefix)
	if !ok {
		return nil, errors.New("has a format that this version of dfs does not know")
	}
	secret, err := hex.DecodeString(digits)
	if err != nil || len(secret) != secretSize {
		return nil, errors.New("is damaged or cut short; copy it again")
	}
	return secret, nil
}

// deriveKey turns the secret into one key pair that every member presents.
// A peer is trusted for holding that pair, so names and dates play no part.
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
	return &Key{version: protocolVersion, tls: &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // VerifyConnection replaces the check of names and dates.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
	}}, nil
}
