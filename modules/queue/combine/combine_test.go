package combine_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/combine"
)

func TestCallsThatPileUpShareTheNextBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		proceed := make(chan struct{})
		group := combine.Group[int]{Flush: func(_ context.Context, items []int) int {
			<-proceed
			handled := min(len(items), 3)
			batches = append(batches, items[:handled])
			return handled
		}}
		leaving, leave := context.WithCancel(t.Context())
		errs := make([]error, 7)
		for i := range errs {
			ctx := t.Context()
			if i == 0 || i == 2 {
				ctx = leaving
			}
			go func() { errs[i] = group.Do(ctx, i) }()
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		close(proceed)
		synctest.Wait()

		assert.Equal(t, [][]int{{0}, {1, 3, 4}, {5, 6}}, batches)
		require.ErrorIs(t, errs[0], combine.ErrLeftLate)
		assert.Equal(t, []error{nil, context.Canceled, nil, nil, nil, nil}, errs[1:])
	})
}

func TestABatchEndsOnlyWhenItsLastCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contexts, proceed := make(chan context.Context, 2), make(chan struct{})
		group := combine.Group[int]{Flush: func(ctx context.Context, items []int) int {
			contexts <- ctx
			<-proceed
			return len(items)
		}}
		var cancels []context.CancelFunc
		for i := range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cancels = append(cancels, cancel)
			go func() { _ = group.Do(ctx, i) }()
			synctest.Wait()
		}
		<-contexts
		proceed <- struct{}{}
		shared := <-contexts
		cancels[1]()
		synctest.Wait()
		require.NoError(t, shared.Err())
		cancels[2]()
		synctest.Wait()
		require.Error(t, shared.Err())
		close(proceed)
	})
}

// takingMore returns a group whose batches wait for proceed, take what has come since, and handle up to three items.
func takingMore(proceed <-chan struct{}, batches *[][]int) *combine.Group[int] {
	group := &combine.Group[int]{}
	group.Flush = func(_ context.Context, items []int) int {
		<-proceed
		items = append(items, group.More()...)
		handled := min(len(items), 3)
		*batches = append(*batches, items[:handled])
		return handled
	}
	return group
}

func TestARunningBatchCanTakeMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		proceed := make(chan struct{})
		group := takingMore(proceed, &batches)
		errs := make(chan error, 5)
		for i := range cap(errs) {
			go func() { errs <- group.Do(t.Context(), i) }()
			synctest.Wait()
		}
		close(proceed)
		for range cap(errs) {
			require.NoError(t, <-errs)
		}
		assert.Equal(t, [][]int{{0, 1, 2}, {3, 4}}, batches)
	})
}

func TestABatchThatHasEndedTakesNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		proceed := make(chan struct{})
		group := takingMore(proceed, &batches)
		leaving, leave := context.WithCancel(t.Context())
		errs := make(chan error)
		go func() { errs <- group.Do(leaving, 0) }()
		synctest.Wait()
		go func() { errs <- group.Do(t.Context(), 1) }()
		leave()
		require.ErrorIs(t, <-errs, combine.ErrLeftLate)
		synctest.Wait()
		close(proceed)
		require.NoError(t, <-errs)
		assert.Equal(t, [][]int{{0}, {1}}, batches)
	})
}
