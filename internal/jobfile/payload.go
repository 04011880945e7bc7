package jobfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/fill"
	"github.com/spillway-queue/spillway/jobs"
)

// payloadBuilder gathers a row's payload fields.
type payloadBuilder struct {
	fields map[string]json.RawMessage
	groups map[string]jobs.Params
}

func (p *payloadBuilder) set(field, value, jobType string) (err error) {
	group, member, dotted := strings.Cut(field, ".")
	switch {
	case dotted && payloadFields[jobType] != nil:
		if p.groups == nil {
			p.groups = map[string]jobs.Params{}
		}
		if p.groups[group] == nil {
			p.groups[group] = jobs.Params{}
		}
		p.groups[group][member] = value
	case kindOf(field, jobType) == fill.JSON:
		var text []byte
		err = compact([]byte(value), &text)
		p.fields[field] = text
	default:
		p.fields[field], err = decode.Marshal(value)
	}
	return decode.Under(field, err)
}

// over lays the fields over a payload that was given whole, if one was.
func (p *payloadBuilder) over(whole json.RawMessage) (json.RawMessage, error) {
	if whole != nil && len(p.fields)+len(p.groups) == 0 {
		return whole, nil
	}
	fields := p.fields
	if whole != nil {
		if fields = map[string]json.RawMessage{}; json.Unmarshal(whole, &fields) != nil || fields == nil {
			return nil, decode.Errorf("payload", "want a JSON object, since other fields are added to it")
		}
		maps.Copy(fields, p.fields)
	}
	for name, members := range p.groups {
		var all jobs.Params
		if given := fields[name]; given != nil && json.Unmarshal(given, &all) != nil {
			return nil, decode.Errorf(name, "want a JSON object of texts")
		}
		for member, value := range all {
			members[member] = cmp.Or(members[member], value)
		}
		fields[name], _ = decode.Marshal(members) // text always encodes
	}
	return decode.Marshal(fields)
}
