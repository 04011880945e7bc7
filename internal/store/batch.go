package store

import (
	"context"
	"encoding/json"
)

var cancelBatchScript = script("cancel_batch")

// Batch is the state that lua/includes/batches.lua keeps.
type Batch struct {
	Name string `json:"-"`
	Counts
	At       Millis  `json:"at"`
	Last     string  `json:"last"`
	Tenant   *string `json:"tenant"`
	Priority string  `json:"priority"`
	Cursor   string  `json:"cursor"`
}

// Batches reads those of the named batches that exist.
func (q Queue) Batches(ctx context.Context, names ...string) (found []Batch, err error) {
	err = q.readEach(ctx, "batch:", names, func(i int, text string) error {
		found = append(found, Batch{Name: names[i]})
		return json.Unmarshal([]byte(text), &found[len(found)-1])
	})
	return found, err
}

// BatchNames returns up to n names: the unfinished batches, newest first, and then
// those that ended last.
func (q Queue) BatchNames(ctx context.Context, n int) ([]string, error) {
	return await(ctx, func() ([]string, error) { return q.rdb.ZRevRange(ctx, q.key("batches"), 0, int64(n)-1).Result() })
}

// CancelBatch begins to cancel a batch, and reports whether it exists.
func (q Queue) CancelBatch(ctx context.Context, name string) (bool, error) {
	reply, err := q.run(ctx, cancelBatchScript, struct {
		Batch string `json:"batch"`
	}{name})
	return reply == int64(1), err
}
