package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
)

const (
	credentialMagic  = "dfs-credential-"
	credentialPrefix = credentialMagic + "v1:"
)

// Credential is what the cluster key grants to a restricted client. Wherever a
// *Credential describes a peer, nil stands for a holder of the cluster key.
type Credential struct {
	// ID is not zero. Unlike a name, it is never used again.
	ID   uint64 `json:"id"`
	Name string `json:"name"`
	// Root is the inode of the directory that the client cannot leave.
	Root uint64 `json:"root"`
	// Path is where that directory was when the credential was made.
	Path     string `json:"path,omitzero"`
	ReadOnly bool   `json:"read_only,omitzero"`
	// User, if set, is the only user for whom the client can act.
	User *User `json:"user,omitzero"`
}

// GetID is zero for the cluster key.
func (c *Credential) GetID() uint64 {
	if c == nil {
		return 0
	}
	return c.ID
}

// User is a user with one group.
type User struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// Credential returns the key's restrictions, or nil for the cluster key.
func (k *Key) Credential() *Credential { return k.credential }

// Issue returns a restricted key. Masters honour it only while they list its ID.
func (k *Key) Issue(credential Credential) (*Key, error) {
	if err := k.Unrestricted(); err != nil {
		return nil, err
	}
	claims, err := json.Marshal(credential)
	if err != nil {
		return nil, fmt.Errorf("issue credential: %w", err)
	}
	seed := newSecret()
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	template.Subject.CommonName = string(claims)
	certificate, err := x509.CreateCertificate(rand.Reader, template, new(x509.Certificate), ed25519.NewKeyFromSeed(seed).Public(), k.tls.Certificates[0].PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("issue credential: %w", err)
	}
	return parseCredential(base64.StdEncoding.EncodeToString(slices.Concat(seed, k.cluster, certificate)))
}

// parseCredential takes apart a private key, the cluster's public key and a certificate.
func parseCredential(text string) (*Key, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(data) < ed25519.SeedSize+ed25519.PublicKeySize {
		return nil, errDamaged
	}
	private, data := ed25519.NewKeyFromSeed(data[:ed25519.SeedSize]), data[ed25519.SeedSize:]
	key := &Key{text: credentialPrefix + text, cluster: data[:ed25519.PublicKeySize], version: protocolVersion}
	certificate, err := x509.ParseCertificate(data[ed25519.PublicKeySize:])
	if err != nil || !private.Public().(ed25519.PublicKey).Equal(certificate.PublicKey) {
		return nil, errDamaged
	}
	if key.credential, err = key.identify(certificate); err != nil || key.credential == nil {
		return nil, errDamaged
	}
	key.tls = tlsConfig(tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: private})
	return key, nil
}

// identify tells who holds the private key of a certificate. Names and dates play no part.
func (k *Key) identify(certificate *x509.Certificate) (*Credential, error) {
	if k.cluster.Equal(certificate.PublicKey) {
		return nil, nil
	}
	if !ed25519.Verify(k.cluster, certificate.RawTBSCertificate, certificate.Signature) {
		return nil, errWrongKey
	}
	credential := new(Credential)
	if json.Unmarshal([]byte(certificate.Subject.CommonName), credential) != nil || credential.ID == 0 {
		return nil, errWrongKey
	}
	return credential, nil
}

// ErrNeedsKey marks an action that no restricted credential may take.
var ErrNeedsKey = errors.New("this needs the cluster key")

func (c *Credential) errNeedsKey() error {
	return fmt.Errorf("credential %q is restricted: %w", c.Name, ErrNeedsKey)
}
