package jobs

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/phone"
	"github.com/spillway-queue/spillway/shaper"
)

const maxSMSLength = 1600

// SMS is a text message: a Body, or a provider's Template with its Params.
type SMS struct {
	// To is an international number. Spaces, dashes and brackets are dropped.
	To       string `json:"to"`
	Body     string `json:"body,omitempty"`
	Template string `json:"template,omitempty"`
	Params   Params `json:"params,omitempty"`
}

// Job returns a job for queue. It costs the body's [Segments], or 1 for a template.
func (s SMS) Job(queue string) (shaper.Job, error) {
	return fill(shaper.Job{Queue: queue}, &s)
}

func (*SMS) jobType() string { return TypeSMS }

func (s *SMS) prepare() (cost int, err error) {
	switch s.To, err = phone.Normal(s.To, ""); {
	case err != nil:
		return 0, decode.Under("to", err)
	case s.Template == "" && strings.TrimSpace(s.Body) == "":
		return 0, decode.Errorf("body", "is empty, and there is no template")
	case s.Template != "" && s.Body != "":
		return 0, decode.Errorf("template", "cannot be given together with body")
	case s.Template == "" && len(s.Params) > 0:
		return 0, decode.Errorf("params", "need a template")
	case !utf8.ValidString(s.Body):
		return 0, decode.Errorf("body", "is not UTF-8 text")
	case utf8.RuneCountInString(s.Body) > maxSMSLength:
		return 0, decode.Errorf("body", "has %d characters, want at most %d", utf8.RuneCountInString(s.Body), maxSMSLength)
	}
	return Segments(s.Body), nil
}

// Beside these, GSM-7 has the rest of printable ASCII but for the backtick.
const (
	gsmBasic   = "\n\r¡£¤¥§¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ"
	gsmEscaped = "\f^{}\\[~]|€"
)

// Segments returns how many parts a carrier splits text into, which is what
// providers limit and bill. One holds 160 GSM-7 characters, or 70 UTF-16 units if
// any character is outside that alphabet.
func Segments(text string) int {
	var sizes []int
	for _, r := range text {
		switch {
		case strings.ContainsRune(gsmEscaped, r):
			sizes = append(sizes, 2)
		case r >= ' ' && r <= '~' && r != '`', strings.ContainsRune(gsmBasic, r):
			sizes = append(sizes, 1)
		default:
			return pack(unicodeSizes(text), 70, 67)
		}
	}
	return pack(sizes, 160, 153)
}

func unicodeSizes(text string) (sizes []int) {
	for clusters := uniseg.NewGraphemes(text); clusters.Next(); {
		sizes = append(sizes, len(utf16.Encode(clusters.Runes())))
	}
	return sizes
}

// pack fills parts greedily. Dividing would undercount, since no character may
// straddle two.
func pack(sizes []int, alone, perPart int) int {
	parts, used, total := 1, 0, 0
	for _, size := range sizes {
		if used > 0 && used+size > perPart {
			parts, used = parts+1, 0
		}
		used, total = used+size, total+size
	}
	if total <= alone {
		return 1
	}
	return max(parts, (total+perPart-1)/perPart) // one cluster can outgrow a part
}
