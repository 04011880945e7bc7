package store

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/spillway-queue/spillway/internal/expect"
)

// jam is a carpool whose trips last until it is opened. A trip doubles its numbers.
type jam struct {
	carpool[int, int]
	open  chan struct{}
	err   error
	mu    sync.Mutex
	trips [][]int
}

func (j *jam) send(_ context.Context, ins []int) (outs []int, err error) {
	j.mu.Lock()
	j.trips = append(j.trips, ins)
	j.mu.Unlock()
	<-j.open
	for _, in := range ins {
		outs = append(outs, 2*in)
	}
	return outs, j.err
}

// join returns once the request is under way or waiting.
func (j *jam) join(ctx context.Context, t *testing.T, n int, want error) {
	t.Helper()
	go func() {
		if got, err := j.ride(ctx, "q", n, carpoolBytes/2, j.send); !errors.Is(err, want) || (err == nil && got != 2*n) {
			t.Errorf("request %d got %d, %v; want the error %v", n, got, err, want)
		}
	}()
	synctest.Wait()
}

func TestRequestsThatWaitShareATripUnlessTheyGiveUp(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{nil, errors.New("down")} {
		synctest.Test(t, func(t *testing.T) {
			j := &jam{open: make(chan struct{}), err: failure}
			impatient, giveUp := context.WithCancel(t.Context())
			for n := 1; n <= 6; n++ {
				if j.join(t.Context(), t, n, failure); n == 4 {
					j.join(impatient, t, 99, context.Canceled)
				}
			}
			giveUp()
			for range 5 {
				synctest.Wait()
				j.open <- struct{}{}
			}
			synctest.Wait()
			expect.Equal(t, "trips", j.trips, [][]int{{1}, {2}, {3}, {4, 5}, {6}})
			expect.Equal(t, "routes left", len(j.routes), 0)
		})
	}
}
