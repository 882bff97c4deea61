package console

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"time"

	"github.com/dfs/dfs/internal/trust"
)

// newCertificate returns the same bytes on every master and at every start, so that
// one fingerprint serves, and a holder of the key can work it out. Browsers refuse
// the Ed25519 pair that daemons use among themselves.
func newCertificate(key *trust.Key) (tls.Certificate, error) {
	const scalarSize, serialSize = 32, 16
	secret, err := key.Derive("console certificate", scalarSize+serialSize)
	if err != nil {
		return tls.Certificate{}, err
	}
	secret[0] &= 0x7f // below the order of the curve
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret[:scalarSize])
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("derive the console's key: %w", err)
	}
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(secret[scalarSize:]), Subject: pkix.Name{CommonName: "dfs console"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	// Without a source of randomness the signature is that of RFC 6979.
	der, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the console's certificate: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, nil
}
