package broker_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// slowWire takes a second for a batch of up to three. It fails while fault returns an error.
type slowWire struct {
	mu      sync.Mutex
	fault   func() error
	batches [][]int
}

func (w *slowWire) Send(ctx context.Context, messages []int) (int, error) {
	count := min(len(messages), 3)
	if err := errors.Join(work.Sleep(ctx, time.Second), w.fault()); err != nil {
		return count, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.batches = append(w.batches, messages[:count])
	return count, nil
}

func (*slowWire) Close(context.Context) {}

func startDispatcher(
	t *testing.T, fault func() error,
) (_ *broker.Dispatcher[int], _ *slowWire, send func(context.Context, int) error) {
	wire := &slowWire{fault: fault}
	d, err := broker.NewDispatcher(broker.Sending{Connection: broker.Connection{ConnectionString: keyed}}, "orders",
		func(broker.Endpoint) (broker.Wire[int], error) { return wire, nil })
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close(context.Background())) })
	return d, wire, func(ctx context.Context, n int) error {
		return d.Send(ctx, "", nil, func(map[string]any) int { return n })
	}
}

func TestSendsKeepTheirOrderThroughAnOutageAndLeaveOutTheCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, wire, send := startDispatcher(t, func() error {
			if time.Since(began) < 10*time.Second {
				return errors.New("down")
			}
			return nil
		})
		var sends sync.WaitGroup
		for n := range 6 {
			sends.Go(func() {
				if n != 2 {
					assert.NoError(t, send(t.Context(), n))
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				assert.ErrorContains(t, send(ctx, n), "may or may not arrive; the last try ended with: down")
			})
			synctest.Wait()
		}
		sends.Wait()
		assert.Equal(t, [][]int{{0, 1, 3}, {4, 5}}, wire.batches)
	})
}

func TestASendEndsAtItsTimeoutOrAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, _, send := startDispatcher(t, func() error { return errors.New("down") })
		began := time.Now()
		require.ErrorIs(t, send(t.Context(), 0), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(began))

		time.AfterFunc(time.Second, func() { assert.NoError(t, d.Close(context.Background())) })
		require.ErrorIs(t, send(t.Context(), 1), broker.ErrClosed)

		err := d.Send(t.Context(), "", map[string]any{"tags": []string{"a"}}, nil)
		assert.ErrorContains(t, err, `"tags" is a []string`)
	})
}
