package operate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/operate"
)

func TestParseAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "7d": 168 * time.Hour, "1.5d": 36 * time.Hour,
	} {
		age, err := operate.ParseAge(text)
		require.NoError(t, err)
		assert.Equal(t, want, age)
	}
	for _, text := range []string{"", "7", "d", "1h2d", "1m1d", "200000d", "monday"} {
		_, err := operate.ParseAge(text)
		require.Error(t, err, text)
	}
}
