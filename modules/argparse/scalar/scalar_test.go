package scalar_test

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
)

func TestDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "1m30s": 90 * time.Second, "5": 5 * day, "-2": -2 * day,
		"01:30": 90 * time.Minute, "0:0:5": 5 * time.Second, "23:59:59": day - time.Second,
		"24:00:00": 24 * day, "30:01:02": 30*day + time.Hour + 2*time.Minute,
		"00:00:30:00": 30 * time.Minute, "1:00:00:00": day, "1.02:03": day + 2*time.Hour + 3*time.Minute,
		"-1.00:00:01.5": -day - 1500*time.Millisecond, "00:00:00.0000001": 100,
	} {
		got, err := scalar.Duration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{
		"", "soon", "1.5", "24:00", "00:60", "00:00:60", "1.24:00:00", "1.1:1:1:1", "01:02.5", "1:", "10675199.02:48:05",
	} {
		_, err := scalar.Duration(text)
		assert.Error(t, err, text)
	}
}

func TestSet(t *testing.T) {
	for text, want := range map[string]any{
		" a ": " a ", " TRUE ": true, "False": false, "+7": int8(7), "010": 10, "9": uint(9), "1.5": 1.5,
		"::1": netip.IPv6Loopback(), "3": new(3),
		"2021-03-01 23:52:40.7022034": time.Date(2021, 3, 1, 23, 52, 40, 702203400, time.UTC),
	} {
		target := reflect.New(reflect.TypeOf(want)).Elem()
		require.NoError(t, scalar.Set(target, text), text)
		assert.Equal(t, want, target.Interface())
	}
	for text, zero := range map[string]any{
		"yes": false, "300": int8(0), "-1": uint(0), "1,5": 0.0, "NaN": 0.0, "01/02/2024": time.Time{},
		"hunter2": netip.Addr{},
	} {
		err := scalar.Set(reflect.New(reflect.TypeOf(zero)).Elem(), text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), text)
	}
}

func TestDateOffsetWithoutColon(t *testing.T) {
	var date time.Time
	require.NoError(t, scalar.Set(reflect.ValueOf(&date).Elem(), "2024-03-15T14:00:00.5+0530"))
	assert.Equal(t, time.Date(2024, 3, 15, 8, 30, 0, 5e8, time.UTC), date.UTC())
}
