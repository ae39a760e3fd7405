package rules

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWindowFollowsTheWallClock(t *testing.T) {
	// Oslo's clocks skip from 02:00 to 03:00 on Sunday 28 March 2027, and go back from 03:00 to 02:00 on 31 October.
	for _, c := range []struct {
		window     Window
		now, opens string // In UTC.
	}{
		{Window{From: "09:00", To: "17:00"}, "2027-03-27 15:59", "2027-03-27 15:59"},
		{Window{From: "09:00", To: "17:00"}, "2027-03-27 16:00", "2027-03-28 07:00"},
		{Window{From: "09:00", To: "17:00"}, "2027-10-30 15:00", "2027-10-31 08:00"},
		{Window{From: "02:30", To: "04:00"}, "2027-03-27 12:00", "2027-03-28 01:00"},
		{Window{From: "02:00", To: "02:30"}, "2027-10-31 00:45", "2027-10-31 01:00"},
		{Window{From: "22:00", To: "06:00", Days: []time.Weekday{time.Friday}}, "2027-01-02 04:00", "2027-01-02 04:00"},
		{Window{From: "22:00", To: "06:00", Days: []time.Weekday{time.Friday}}, "2027-01-02 05:00", "2027-01-08 21:00"},
		{Window{Days: []time.Weekday{time.Monday}}, "2027-01-02 05:00", "2027-01-03 23:00"},
	} {
		c.window.TimeZone = "Europe/Oslo"
		parsed, err := c.window.parse()
		require.NoError(t, err)
		const layout = "2006-01-02 15:04"
		now, err := time.Parse(layout, c.now)
		require.NoError(t, err)
		for until := parsed.closedUntil(now); !until.IsZero(); until = parsed.closedUntil(now) {
			now = until
		}
		assert.Equal(t, c.opens, now.UTC().Format(layout), "%v at %s", c.window, c.now)
	}
}
