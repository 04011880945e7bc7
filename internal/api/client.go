package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/shaper"
)

// Client is a worker's API, with the methods of shaper.Client that enqueue needs.
type Client struct {
	base, token string
	http        http.Client
}

// NewClient returns a client for the worker at a URL. It makes no call.
func NewClient(address, token string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil {
		return nil, errors.New("the server's URL is malformed; want one such as http://127.0.0.1:7480")
	}
	return &Client{base.JoinPath("v1/queues").String(), token, http.Client{Timeout: patient}}, nil
}

func (c *Client) call(ctx context.Context, method, path string, body []byte, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(into)
	}
	p := newProblem(response.StatusCode, response.Status)
	_ = json.NewDecoder(response.Body).Decode(p) // a proxy's page leaves the status
	if p.Status == http.StatusUnauthorized {
		return errors.New("the server wants a valid token: set SPILLWAY_TOKEN")
	}
	return p.cause()
}

// cause is the inverse of explain.
func (p *problem) cause() error {
	for _, kind := range kinds {
		if kind.reason != "" && kind.reason == p.Reason {
			return decode.Mark(p, kind.err)
		}
	}
	if p.Status < http.StatusInternalServerError {
		return decode.Invalid(p)
	}
	return p
}

// DefaultType is shaper.Client's.
func (c *Client) DefaultType(ctx context.Context, queue string) (string, error) {
	var list queueList
	if err := c.call(ctx, http.MethodGet, "", nil, &list); err != nil {
		return "", errors.New(err.Error()) // it is not about any one job
	}
	var names []string
	for _, q := range list.Queues {
		if q.Name == queue {
			return q.Type, nil
		}
		names = append(names, q.Name)
	}
	return "", fmt.Errorf("%w %.80q; the queues are: %s", shaper.ErrUnknownQueue, queue, strings.Join(names, ", "))
}

// EnqueueMany is shaper.Client's, but that only the results hold errors.
func (c *Client) EnqueueMany(ctx context.Context, jobs []shaper.Job) ([]shaper.EnqueueResult, error) {
	results := make([]shaper.EnqueueResult, 0, len(jobs))
	var err error
	for len(results) < len(jobs) {
		rest := jobs[len(results):]
		n := oneRequest(rest)
		var answers verdicts
		if err == nil { // later jobs must not overtake those that failed
			answers, err = c.bulk(ctx, rest[:n])
		}
		for i := range n {
			result := shaper.EnqueueResult{Err: err}
			if err == nil {
				result = answers.Results[i].result()
			}
			results = append(results, result)
		}
	}
	return results, nil
}

// oneRequest returns how many of the first jobs can go together.
func oneRequest(jobs []shaper.Job) (n int) {
	const otherFields = 24 << 10
	for size := 0; n < len(jobs) && jobs[n].Queue == jobs[0].Queue && size < maxBulkBody-maxBody; n++ {
		size += len(jobs[n].Payload) + otherFields
	}
	return n
}

func (c *Client) bulk(ctx context.Context, jobs []shaper.Job) (answers verdicts, err error) {
	body, err := decode.Marshal(bulk[jobfile.Spec]{each(jobs, jobfile.SpecOf)})
	if err == nil {
		err = c.call(ctx, http.MethodPost, "/"+jobs[0].Queue+"/jobs/bulk", body, &answers)
	}
	if err == nil && len(answers.Results) != len(jobs) {
		err = fmt.Errorf("the server gave %d results for %d jobs", len(answers.Results), len(jobs))
	}
	return answers, err
}

func (v verdict) result() shaper.EnqueueResult {
	if v.Problem != nil {
		return shaper.EnqueueResult{Err: v.Problem.cause()}
	}
	return shaper.EnqueueResult{Receipt: shaper.Receipt{ID: v.ID, Repeat: v.Status == http.StatusOK}}
}

// Estimate is shaper.Client's.
func (c *Client) Estimate(ctx context.Context, queue string, load shaper.Load) (*time.Duration, error) {
	query := url.Values{"priority": {string(load.Priority)}, "jobs": {strconv.Itoa(load.Jobs)}, "cost": {strconv.Itoa(load.Cost)}}
	if load.Tenant != nil && (*load.Tenant != "" || c.token == "") { // a token may stand for a tenant
		query.Set("tenant", *load.Tenant)
	}
	var body estimate
	err := c.call(ctx, http.MethodGet, "/"+queue+"/estimate?"+query.Encode(), nil, &body)
	return duration(body.Seconds), err
}

func duration(seconds *float64) *time.Duration {
	if seconds == nil {
		return nil
	}
	return new(time.Duration(*seconds * float64(time.Second)))
}

// Batch is shaper.Client's.
func (c *Client) Batch(ctx context.Context, queue, name string) (shaper.BatchInfo, error) {
	var b batch
	err := c.call(ctx, http.MethodGet, "/"+queue+"/batches/-?name="+url.QueryEscape(name), nil, &b)
	return shaper.BatchInfo{Name: b.Name, CreatedAt: b.CreatedAt, Counts: b.Counts, Cancelling: b.Cancelling, TimeToFinish: duration(b.TimeToFinish)}, err
}

// CancelBatch is shaper.Client's.
func (c *Client) CancelBatch(ctx context.Context, queue, name string) error {
	return c.call(ctx, http.MethodPost, "/"+queue+"/batches/-/cancel?name="+url.QueryEscape(name), nil, &batch{})
}

// DeadJobs is shaper.Client's, but heeds only the filter's Batch.
func (c *Client) DeadJobs(ctx context.Context, queue string, filter shaper.DeadFilter) iter.Seq2[shaper.JobInfo, error] {
	return func(yield func(shaper.JobInfo, error) bool) {
		for cursor, more := "", true; more; more = cursor != "" {
			var page jobPage
			if err := c.call(ctx, http.MethodGet, "/"+queue+"/jobs?state=dead&limit=1000&cursor="+cursor, nil, &page); err != nil {
				yield(shaper.JobInfo{}, err)
				return
			}
			for _, j := range page.Jobs {
				if j.Batch == filter.Batch && !yield(shaper.JobInfo{Job: shaper.Job{ID: j.ID}, State: j.State, Failures: j.Failures}, nil) {
					return
				}
			}
			cursor = page.Next
		}
	}
}
