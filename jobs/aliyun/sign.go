package aliyun

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const algorithm = "ACS3-HMAC-SHA256"

// sign sets the query of a request with no body, and signs it and every header.
func sign(request *http.Request, query url.Values, config Config, now time.Time, nonce string) {
	request.URL.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	request.Header.Set("X-Acs-Date", now.UTC().Format(time.RFC3339))
	request.Header.Set("X-Acs-Signature-Nonce", nonce)
	request.Header.Set("X-Acs-Content-Sha256", hash(""))

	headers := map[string]string{"host": request.URL.Host}
	for name := range request.Header {
		headers[strings.ToLower(name)] = request.Header.Get(name)
	}
	names := slices.Sorted(maps.Keys(headers))
	lines := []string{request.Method, request.URL.EscapedPath(), request.URL.RawQuery}
	for _, name := range names {
		lines = append(lines, name+":"+headers[name])
	}
	lines = append(lines, "", strings.Join(names, ";"), hash(""))

	mac := hmac.New(sha256.New, []byte(config.AccessKeySecret))
	mac.Write([]byte(algorithm + "\n" + hash(strings.Join(lines, "\n"))))
	request.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s,SignedHeaders=%s,Signature=%x",
		algorithm, config.AccessKeyID, strings.Join(names, ";"), mac.Sum(nil)))
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
