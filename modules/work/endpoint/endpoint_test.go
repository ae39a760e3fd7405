package endpoint_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work/endpoint"
)

func TestPairsRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"A=1;hunter2":             "part 2 is not Key=Value",
		"=hunter2":                "part 1 is not Key=Value",
		"hunter2=1;; Hunter2 = 2": "part 3 repeats an earlier key; remove one",
	} {
		_, err := endpoint.Pairs(text)
		require.EqualError(t, err, want)
	}
	_, err := endpoint.Pairs("key=1;hunter2=2", "Key")
	require.EqualError(t, err, "part 2 is not Key=Value with a known key, such as Key")
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost": true, "127.0.0.2": true, "::1": true, "::ffff:127.0.0.1": true,
		"": false, "0.0.0.0": false, "localhost.example": false, "127.0.0.1.example": false,
	} {
		assert.Equal(t, want, endpoint.IsLoopback(host), host)
	}
}

// What was read means the same when it is written out again, with other spacing.
func FuzzPairs(f *testing.F) {
	f.Add("Endpoint=sb://a/; SharedAccessKey = b== ;;")
	f.Fuzz(func(t *testing.T, text string) {
		pairs, err := endpoint.Pairs(text)
		if err != nil {
			return
		}
		var written strings.Builder
		for key, value := range pairs {
			written.WriteString("\r\n" + key + " = " + value + " ;")
		}
		again, err := endpoint.Pairs(written.String())
		require.NoError(t, err)
		require.Equal(t, pairs, again)
	})
}
