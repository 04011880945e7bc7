package httpcall

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/httpsend"
	"github.com/spillway-queue/spillway/shaper"
)

// maxResult leaves room for the rest of a Result within shaper.MaxResult.
const maxResult = 60_000

// Result is the latest response, kept with the job as JSON.
type Result struct {
	Status int `json:"status"`
	// Body is the response itself if that is whole and JSON, else its text as a
	// JSON string.
	Body      json.RawMessage `json:"body,omitempty"`
	Truncated bool            `json:"truncated,omitempty"`
}

func (s *Sender) record(ctx context.Context, answer httpsend.Answer) {
	result := Result{Status: answer.Status, Body: answer.Body}
	if len(answer.Body) > s.config.MaxResult || (len(answer.Body) > 0 && !json.Valid(answer.Body)) {
		keep := min(len(answer.Body), s.config.MaxResult)
		if result.Body = quote(answer.Body[:keep]); len(result.Body) > maxResult {
			keep = maxResult / 6 // the most that escaping can make of a byte
			result.Body = quote(answer.Body[:keep])
		}
		result.Truncated = keep < len(answer.Body)
	}
	httpsend.SetResult(ctx, result)

	if s.config.CostFrom != "" {
		if cost, ok := numberAt(answer.Body, s.config.CostFrom); ok {
			_ = shaper.SetCost(ctx, cost) // out of range, the estimate stands
		}
	}
}

func quote(text []byte) json.RawMessage {
	quoted, _ := decode.Marshal(strings.ToValidUTF8(string(text), "")) // a string always encodes
	return quoted
}

func numberAt(document json.RawMessage, path string) (n int, ok bool) {
	for key := range strings.SplitSeq(path, ".") {
		var keys map[string]json.RawMessage
		if json.Unmarshal(document, &keys) != nil {
			return 0, false
		}
		document = keys[key]
	}
	ok = string(document) != "null" && json.Unmarshal(document, &n) == nil
	return n, ok
}
