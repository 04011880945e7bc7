package smtp

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs"
)

// certificate writes the test certificate of net/http/httptest, which is for 127.0.0.1.
func certificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	expect.OK(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	expect.OK(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	expect.OK(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func startMailpit(t *testing.T, mode string) (config Config, get func(path string) string) {
	t.Helper()
	if _, err := exec.LookPath("mailpit"); err != nil {
		t.Skip("needs mailpit")
	}
	certFile, keyFile := certificate(t)
	smtpPort, err := redistest.FreePort()
	expect.OK(t, err)
	apiPort, err := redistest.FreePort()
	expect.OK(t, err)
	api := fmt.Sprint("127.0.0.1:", apiPort)
	cmd := exec.CommandContext(t.Context(), "mailpit", "--smtp", fmt.Sprint("127.0.0.1:", smtpPort), "--listen", api,
		"--smtp-tls-cert", certFile, "--smtp-tls-key", keyFile, "--smtp-require-"+mode,
		"--smtp-disable-rdns", "--disable-version-check", "--database", filepath.Join(t.TempDir(), "mail.db"))
	cmd.Env = append(os.Environ(), "MP_SMTP_AUTH=user:password")
	redistest.DieWithParent(cmd)
	expect.OK(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for _, address := range []string{api, fmt.Sprint("127.0.0.1:", smtpPort)} {
		expect.Eventually(t, "mailpit", time.Minute, func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
	return Config{Port: smtpPort, CAFile: certFile, Username: "user", Password: "password"}, func(path string) string {
		response, err := http.Get("http://" + api + "/api/v1/message/latest" + path)
		expect.OK(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		expect.OK(t, err)
		return string(body)
	}
}

func TestMailArrivesIntactAtMailpit(t *testing.T) {
	t.Parallel()
	for mode, flag := range map[string]string{"starttls": "starttls", "implicit": "tls"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			config, get := startMailpit(t, flag)
			config.TLS = mode
			email := jobs.Email{
				To: jobs.Addresses{"李雷 <li@x.test>"}, Cc: jobs.Addresses{"cc@x.test"}, Bcc: jobs.Addresses{"hidden@x.test"}, ReplyTo: "help@x.test",
				Subject: "您的订单已发货 – Grüße " + strings.Repeat("é", 60), Text: "Grüße\r\n.\r\n" + strings.Repeat("long ", 300) + "line", HTML: "<p>你好 &amp; =3D</p>",
				Headers: jobs.Params{"List-Unsubscribe": "<https://x.test/u?id=1>"},
			}
			job := send(t, open(t, config), email, 1)
			expect.Equal(t, "verdict", sendtest.Verdict(job), "done")

			var got struct {
				From                           mail.Address
				To, Cc, Bcc, ReplyTo           []mail.Address
				Subject, Text, HTML, MessageID string
			}
			expect.OK(t, json.Unmarshal([]byte(get("")), &got))
			expect.Equal(t, "addresses", fmt.Sprint(got.From, got.To, got.Cc, got.Bcc, got.ReplyTo),
				"{Shop shop@x.test} [{李雷 li@x.test}] [{ cc@x.test}] [{ hidden@x.test}] [{ help@x.test}]")
			expect.Equal(t, "content", []string{got.Subject, got.Text, got.HTML}, []string{email.Subject, email.Text, email.HTML})
			expect.Contains(t, string(job.Result), got.MessageID)
			raw := get("/raw")
			expect.Contains(t, raw, "\r\nList-Unsubscribe: <https://x.test/u?id=1>\r\n", "multipart/alternative")
			_, ours, dated := strings.Cut(raw, "\r\nDate: ") // Mailpit itself adds a Bcc line on top
			expect.Equal(t, "has a date", dated, true)
			expect.Lacks(t, ours, "hidden@")

			config.CAFile = ""
			expect.Contains(t, sendtest.Verdict(send(t, open(t, config), email, 1)), "failed: ", "certificate")
		})
	}
}
