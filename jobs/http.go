package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// HTTP is a request. It has at most one of Body, Form and Text.
type HTTP struct {
	// Method is POST unless set.
	Method string `json:"method,omitempty"`
	// Path, with any query, is added to the sender's base URL.
	Path string `json:"path,omitempty"`
	// URL is for a sender that has allowed hosts instead of a base URL.
	URL     string `json:"url,omitempty"`
	Headers Params `json:"headers,omitempty"`
	// Body is sent as application/json.
	Body json.RawMessage `json:"body,omitempty"`
	// Form is sent as application/x-www-form-urlencoded.
	Form Params `json:"form,omitempty"`
	// Text is sent as it is, and as text/plain unless Headers says otherwise.
	Text string `json:"text,omitempty"`
}

// Job returns a job for queue, of cost 1.
func (h HTTP) Job(queue string) (shaper.Job, error) {
	return fill(shaper.Job{Queue: queue}, &h)
}

func (*HTTP) jobType() string { return TypeHTTP }

var ownHTTPHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Te", "Trailer"}

func (h *HTTP) prepare() (cost int, err error) {
	h.Method = strings.ToUpper(h.Method)
	switch {
	case !httpguts.ValidHeaderFieldName(cmp.Or(h.Method, http.MethodPost)) || h.Method == http.MethodConnect:
		return 0, decode.Errorf("method", "is %.80q, want one such as GET or POST", h.Method)
	case min(1, len(h.Body))+min(1, len(h.Form))+min(1, len(h.Text)) > 1:
		return 0, decode.Errorf("body", "want only one of body, form and text")
	case len(h.Body) > 0 && !json.Valid(h.Body):
		return 0, decode.Errorf("body", "is not JSON")
	case h.URL != "" && h.Path != "":
		return 0, decode.Errorf("url", "cannot be given together with path")
	}
	return 1, cmp.Or(decode.Under("path", checkPath(h.Path)), decode.Under("url", checkURL(h.URL)), checkHeaders(h.Headers, ownHTTPHeaders))
}

func checkPath(path string) error {
	ref, err := url.Parse(path)
	if err != nil || ref.Scheme != "" || strings.HasPrefix(path, "//") || strings.Contains(path, "#") {
		return fmt.Errorf("is %.80q, want a path such as /contacts?v=2", path)
	}
	// Servers differ in how often they unescape, and in what ends a segment.
	plain := strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", "/", `\`, "/").Replace(strings.ToLower(ref.Path))
	for segment := range strings.SplitSeq(plain, "/") {
		if name, _, _ := strings.Cut(segment, ";"); strings.TrimSpace(name) == ".." {
			return fmt.Errorf("is %.80q, which climbs out of the base URL", path)
		}
	}
	return nil
}

func checkURL(text string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return fmt.Errorf("is %.80q, want an http or https URL", text)
	}
	if u.User != nil {
		return errors.New("holds a user name; put credentials in a header")
	}
	return nil
}

func checkHeaders(headers Params, own []string) error {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return decode.Errorf("headers", "has the name %.80q, which no header can have", name)
		case slices.Contains(own, http.CanonicalHeaderKey(name)):
			return decode.Errorf("headers."+name, "is set by the sender")
		case !httpguts.ValidHeaderFieldValue(headers[name]):
			return decode.Errorf("headers."+name, "holds a line break or another control character")
		}
	}
	return nil
}
