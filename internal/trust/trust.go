// Package trust reads certificate authorities for TLS.
package trust

import (
	"crypto/x509"
	"fmt"
	"os"
)

// Roots returns the authorities in a PEM file. With no file it returns nil, which
// crypto/tls takes for the system's.
func Roots(path string) (roots *x509.CertPool, err error) {
	if path == "" {
		return roots, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}
