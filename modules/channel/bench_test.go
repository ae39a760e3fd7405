package channel_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/channel"
)

// BenchmarkChannel times one writer and a handler that does nothing, until the last item is handled.
func BenchmarkChannel(b *testing.B) {
	const capacity = 1024
	nothing := func(context.Context, int) error { return nil }
	report := func(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "items/s") }

	b.Run("bare", func(b *testing.B) {
		items := make(chan int, capacity)
		var reader sync.WaitGroup
		reader.Go(func() {
			for item := range items {
				func() {
					ctx, cancel := context.WithTimeout(b.Context(), 32*time.Minute)
					defer cancel()
					defer func() { _ = recover() }()
					_ = nothing(ctx, item)
				}()
			}
		})
		for i := range b.N {
			items <- i
		}
		close(items)
		reader.Wait()
		report(b)
	})
	for name, cfg := range map[string]channel.Config[int]{
		"unbounded": {}, "bounded": {Capacity: capacity}, "four-workers": {Workers: 4},
	} {
		b.Run(name, func(b *testing.B) {
			c, err := channel.New(nothing, cfg)
			require.NoError(b, err)
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			var running sync.WaitGroup
			running.Go(func() { assert.NoError(b, c.Run(ctx)) })
			for i := range b.N {
				if err := c.Write(ctx, i); err != nil {
					b.Fatal(err)
				}
			}
			stop()
			running.Wait()
			report(b)
		})
	}
}
