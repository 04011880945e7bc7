package shaper

import "strings"

// Priority orders jobs strictly: none starts while a higher one could.
type Priority string

// The three priorities.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

func (p Priority) check() error {
	return oneOf(p, High, Normal, Low)
}

// rank is the priority's number in the scripts.
func (p Priority) rank() int {
	switch p {
	case High:
		return 1
	case Low:
		return 3
	default:
		return 2
	}
}

// firstStopped reads p as an UpTo, where the zero value spares nothing.
func (p Priority) firstStopped() int {
	if p == "" {
		return High.rank()
	}
	return p.rank()
}

// UnmarshalText accepts any letter case.
func (p *Priority) UnmarshalText(text []byte) error {
	*p = Priority(strings.ToLower(strings.TrimSpace(string(text))))
	return p.check()
}
