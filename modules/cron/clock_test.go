package cron

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
)

func TestAClockThatWasAYearAheadStallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ticks []string
		trigger, err := New(func(_ context.Context, tick time.Time) error {
			ticks = append(ticks, tick.Format("2006 15:04"))
			return nil
		}, Config{Schedule: "* * * * *", Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
		require.NoError(t, err)
		began := time.Now()
		trigger.now = func() time.Time {
			if time.Since(began) < 90*time.Second {
				return time.Now().AddDate(1, 0, 0)
			}
			return time.Now()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Second)
		defer cancel()
		require.NoError(t, trigger.Run(ctx))
		assert.Equal(t, []string{"2001 00:01", "2000 00:02", "2000 00:03"}, ticks)
	})
}
