package store

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrCursor means that a cursor did not come from List.
var ErrCursor = errors.New("malformed cursor")

// seqDigits is the length of the sequence number before a scheduled job's id.
const seqDigits = 14

var priorities = [...]string{"high", "normal", "low"}

// position is where a listing goes on. Lists are read with plain commands, a
// piece at a time, so that a long one never holds Redis up.
type position struct {
	Tenant uint `json:"t,omitempty"` // rank by backlog
	Lane   uint `json:"l,omitempty"`
	Offset uint `json:"o,omitempty"`
	ended  bool
}

// List returns up to limit records in a state, and the cursor for more, which is
// empty at the end. One call reads a bounded number of entries, so a page before
// the last may be short.
func (q Queue) List(ctx context.Context, state string, tenant *string, cursor string, limit int) ([]Record, string, error) {
	var at position
	if raw, err := base64.RawURLEncoding.DecodeString(cursor); err != nil || (cursor != "" && json.Unmarshal(raw, &at) != nil) {
		return nil, "", ErrCursor
	}
	var found []Record
	for reads := 0; len(found) < limit && !at.ended && reads < 3*limit+100; reads++ {
		records, err := await(ctx, func() ([]Record, error) {
			return q.readPiece(ctx, state, tenant, &at, min(limit-len(found), Steps))
		})
		if err != nil {
			return nil, "", err
		}
		for _, r := range records {
			if r.State == state && (tenant == nil || r.Tenant == *tenant) {
				found = append(found, r)
			}
		}
	}
	if at.ended {
		return found, "", nil
	}
	raw, err := json.Marshal(at)
	return found, base64.RawURLEncoding.EncodeToString(raw), err
}

func (q Queue) readPiece(ctx context.Context, state string, tenant *string, at *position, n int) ([]Record, error) {
	if state == "waiting" {
		return q.readLane(ctx, tenant, at, n)
	}
	read := q.rdb.LRange // the most recently finished
	switch state {
	case "scheduled", "running":
		read = q.rdb.ZRange
	case "dead":
		read = q.rdb.ZRevRange
	}
	ids, err := read(ctx, q.key(state), int64(at.Offset), int64(at.Offset)+int64(n)-1).Result()
	if err != nil {
		return nil, err
	}
	if state == "scheduled" {
		for i := range ids {
			ids[i] = ids[i][seqDigits:]
		}
	}
	at.Offset, at.ended = at.Offset+uint(len(ids)), len(ids) < n
	return q.Records(ctx, ids)
}

// readLane goes through a tenant's lanes, and with none given through every tenant's.
func (q Queue) readLane(ctx context.Context, tenant *string, at *position, n int) ([]Record, error) {
	if tenant == nil {
		names, err := q.rdb.ZRevRange(ctx, q.key("backlogs"), int64(at.Tenant), int64(at.Tenant)).Result()
		if at.ended = len(names) == 0; at.ended {
			return nil, err
		}
		records, err := q.readLane(ctx, &names[0], at, n)
		if at.ended {
			*at = position{Tenant: at.Tenant + 1}
		}
		return records, err
	}
	if at.Lane >= uint(len(priorities)) {
		return nil, ErrCursor
	}
	entries, err := q.rdb.LRange(ctx, q.key("lane:"+priorities[at.Lane]+":"+*tenant), int64(at.Offset), int64(at.Offset)+int64(n)-1).Result()
	if err != nil {
		return nil, err
	}
	if at.Offset += uint(len(entries)); len(entries) < n {
		at.Lane, at.Offset = at.Lane+1, 0
		at.ended = at.Lane == uint(len(priorities))
	}
	seqs, ids := make([]string, len(entries)), make([]string, len(entries))
	for i, entry := range entries {
		seqs[i], ids[i], _ = strings.Cut(entry, ":")
	}
	records, err := q.Records(ctx, ids)
	for i := range records {
		if strconv.FormatInt(records[i].Seq, 10) != seqs[i] {
			records[i] = Record{} // the entry is stale, and the id has been used again
		}
	}
	return records, err
}

// Records reads jobs by id. One that is gone has no state.
func (q Queue) Records(ctx context.Context, ids []string) ([]Record, error) {
	records := make([]Record, len(ids))
	return records, q.readEach(ctx, "job:", ids, func(i int, text string) error { return records[i].decode(ids[i], text) })
}

// readEach passes to found the value of each key of a kind that exists.
func (q Queue) readEach(ctx context.Context, kind string, names []string, found func(i int, text string) error) error {
	if len(names) == 0 {
		return nil
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = q.key(kind + name)
	}
	values, err := await(ctx, func() ([]any, error) { return q.rdb.MGet(ctx, keys...).Result() })
	for i, value := range values {
		if text, ok := value.(string); ok && err == nil {
			err = found(i, text)
		}
	}
	return err
}

// Dead returns the records of up to Steps dead jobs that ended in a span, oldest
// first, after skipping some.
func (q Queue) Dead(ctx context.Context, from, to Millis, skip int) ([]Record, error) {
	ids, err := await(ctx, func() ([]string, error) {
		return q.rdb.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: q.key("dead"), ByScore: true, Start: int64(from), Stop: int64(to), Offset: int64(skip), Count: Steps,
		}).Result()
	})
	if err != nil {
		return nil, err
	}
	return q.Records(ctx, ids)
}

// Body reads a job's body, which is empty once the job has finished.
func (q Queue) Body(ctx context.Context, record Record) (Body, error) {
	var body Body
	stored, err := await(ctx, func() (string, error) {
		return q.rdb.Get(ctx, q.key("body:"+strconv.FormatInt(record.Seq, 10))).Result()
	})
	if errors.Is(err, redis.Nil) {
		return body, nil
	}
	if err == nil {
		err = body.decode(stored)
	}
	return body, err
}
