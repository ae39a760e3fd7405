package scalar_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
)

const tick = 100 * time.Nanosecond

// timeSpans returns d in .NET's formats "c" and "G".
func timeSpans(d time.Duration) []string {
	sign := ""
	if d < 0 {
		sign, d = "-", -d
	}
	days := d / (24 * time.Hour)
	clock := fmt.Sprintf("%02d:%02d:%02d.%07d", d/time.Hour%24, d/time.Minute%60, d/time.Second%60, d%time.Second/tick)
	constant := strings.TrimPrefix(fmt.Sprintf("%d.%s", days, strings.TrimSuffix(clock, ".0000000")), "0.")
	return []string{sign + constant, fmt.Sprintf("%s%d:%s", sign, days, clock)}
}

// What .NET writes is read exactly, and what is read keeps its sign and survives being written again.
func FuzzDuration(f *testing.F) {
	f.Add("1.12:00:00", int64(0))
	f.Add("-24:00:00", int64(-36*time.Hour))
	f.Add("106751.23:47:16.8547758", int64(time.Minute+tick))
	f.Fuzz(func(t *testing.T, text string, nanoseconds int64) {
		durations := []time.Duration{time.Duration(nanoseconds)}
		if d, err := scalar.Duration(text); err == nil {
			require.True(t, d == 0 || d < 0 == strings.HasPrefix(text, "-"), "%v has the wrong sign", d)
			durations = append(durations, d)
		}
		for _, d := range durations {
			if d.Abs() > 292*365*24*time.Hour {
				continue
			}
			for _, written := range timeSpans(d.Truncate(tick)) {
				read, err := scalar.Duration(written)
				require.NoError(t, err, written)
				require.Equal(t, d.Truncate(tick), read, written)
			}
		}
	})
}
