package redisconn_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redisconn"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs/logsend"
	"github.com/spillway-queue/spillway/shaper"
)

func open(t *testing.T, url string) error {
	t.Helper()
	rdb, err := redisconn.Open(t.Context(), url)
	if err == nil {
		expect.OK(t, rdb.Close())
	}
	return err
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"redis://u:sec/ret@h":                      "%-escaped",
		"http://u:secret@h":                        "invalid URL scheme",
		"redis+ring://u:secret@h":                  "want redis, redis+sentinel or redis+cluster",
		"redis+sentinel://u:secret@h":              "want ?master_name=",
		"redis+cluster://u:secret@h?colour=red":    "unexpected option: colour",
		"redis://u:secret@h?ca_file=ca.pem":        "begin it with rediss",
		"rediss://u:secret@h?ca_file=missing.pem":  "ca_file: open missing.pem",
		"rediss://u:secret@h?key_file=missing.pem": "cert_file and key_file",
	} {
		_, err := redisconn.New(url)
		expect.Error(t, err, nil, want)
		expect.Lacks(t, err.Error(), "sec")
	}
}

// certificate returns the files of an authority that is also 127.0.0.1's certificate.
func certificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	expect.OK(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	expect.OK(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	expect.OK(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	expect.OK(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	expect.OK(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func TestTLSWithAPrivateAuthorityAndAClientCertificate(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	port, err := redistest.FreePort()
	expect.OK(t, err)
	redistest.NewProcess(t, nil, "--tls-port", strconv.Itoa(port), "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	url := "rediss://127.0.0.1:" + strconv.Itoa(port)
	expect.Error(t, open(t, url), nil, "unknown authority")
	expect.Error(t, open(t, url+"?ca_file="+cert), nil, "cannot reach Redis at 127.0.0.1:")
	expect.OK(t, open(t, url+"?ca_file="+cert+"&cert_file="+cert+"&key_file="+key))
}

func TestTheDocumentedACLUserCanDoTheWork(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	expect.OK(t, err)
	documented := regexp.MustCompile(`ACL SETUSER .*`).FindString(string(page))
	for _, rule := range []string{documented, documented + " resetchannels"} { // without wake-ups it is only slower
		server := redistest.NewServer(t)
		var command []any
		for word := range strings.FieldsSeq(rule) {
			command = append(command, word)
		}
		expect.OK(t, redistest.Connect(t, server.URL()).Do(t.Context(), command...).Err())
		expect.Error(t, open(t, "redis://spillway:wrong@"+server.Addr()), nil, "WRONGPASS")
		rdb := redistest.Connect(t, "redis://spillway:PASSWORD@"+server.Addr())
		client, err := shaper.NewClient(rdb, shaper.Config{})
		expect.OK(t, err)
		job := sendtest.RunOn(t, client, logsend.New(logsend.Config{Logger: slog.New(slog.DiscardHandler)}), shaper.Job{Type: "t", Batch: "b", TTL: time.Hour}, 1)
		expect.Equal(t, "state", job.State, shaper.Done)
	}
}

func TestWarnNamesWhatCanLoseJobs(t *testing.T) {
	t.Parallel()
	warnings := func(args ...string) string {
		var log strings.Builder
		server := redistest.NewServer(t, args...)
		redisconn.Warn(t.Context(), redistest.Connect(t, server.URL()), slog.New(slog.NewTextHandler(&log, nil)))
		return log.String()
	}
	expect.Equal(t, "safe settings", warnings("--appendonly", "yes"), "")
	expect.Contains(t, warnings("--maxmemory-policy", "volatile-lru", "--rename-command", "CONFIG", ""), "policy=volatile-lru", "set appendonly yes")
	expect.Contains(t, warnings("--rename-command", "INFO", ""), "level=INFO", "cannot check")
}

func TestAPlainURLToAClusterSaysWhatToWrite(t *testing.T) {
	t.Parallel()
	expect.Error(t, open(t, redistest.NewServer(t, "--cluster-enabled", "yes").URL()), nil, "begin its URL with redis+cluster://")
}
