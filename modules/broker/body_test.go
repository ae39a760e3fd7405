package broker_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

const namespace = "\x083http://schemas.microsoft.com/2003/10/Serialization/"

// envelopes all hold the JSON string "å🙂".
var envelopes = map[string]string{
	"UTF-8 with a short length":    "\x99\x08\"å🙂\"",
	"with a middling one":          "\x9b\x08\x00\"å🙂\"",
	"with a long one":              "\x9d\x08\x00\x00\x00\"å🙂\"",
	"with a separate end":          "\x98\x08\"å🙂\"\x01",
	"with a prefix declared":       "\x09\x01i\x03urn\x99\x08\"å🙂\"",
	"UTF-16 with a short length":   "\xb7\x0a\"\x00\xe5\x00\x3d\xd8\x42\xde\"\x00",
	"UTF-16 with a long one":       "\xbb\x0a\x00\x00\x00\"\x00\xe5\x00\x3d\xd8\x42\xde\"\x00",
	"a character over two records": "\x98\x03\"å\xb8\x02\x00\x3d\xd8\xb6\x02\x42\xde\x99\x01\"",
}

func TestDecodeOpensTheLegacyEnvelope(t *testing.T) {
	bodies := map[string]string{
		"bytes": "@\x0cbase64Binary" + namespace + "\x9f\x08\"å🙂\"",
		"ours":  string(broker.Envelope([]byte(`"å🙂"`))),
	}
	for name, records := range envelopes {
		bodies[name] = "@\x06string" + namespace + records
	}
	for name, body := range bodies {
		var got string
		require.NoError(t, broker.Decode([]byte(body), &got), name)
		assert.Equal(t, "å🙂", got, name)
		for length := range len(body) {
			require.ErrorIs(t, broker.Decode([]byte(body[:length]), new(string)), broker.ErrUndecodable,
				"%s, cut to %d", name, length)
		}
		require.ErrorContains(t, broker.Decode([]byte(body+"x"), new(string)), "envelope")
	}
	var one int
	require.NoError(t, broker.Decode([]byte("@\x06string"+namespace+"\x83"), &one))
	assert.Equal(t, 1, one)
}

func FuzzEnvelope(f *testing.F) {
	for _, records := range envelopes {
		f.Add(records)
	}
	f.Fuzz(func(t *testing.T, records string) {
		if err := broker.Decode([]byte("@\x06string"+namespace+records), new(any)); err != nil {
			require.ErrorIs(t, err, broker.ErrUndecodable)
		}
	})
}

func TestAnAMQPValueComesAsJSON(t *testing.T) {
	body, err := broker.Body(nil, nil, map[any]any{int32(1): []any{map[any]any{"b": []byte("hi")}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"1": [{"b": "aGk="}]}`, string(body))
	_, err = broker.Body(nil, [][]any{{math.NaN()}}, nil)
	assert.ErrorIs(t, err, broker.ErrUndecodable)
}

func TestEncodeWritesTimeSpansThatDecodeReads(t *testing.T) {
	for wait, text := range map[time.Duration]string{
		0:                                    "00:00:00",
		26*time.Hour + 1500*time.Millisecond: "1.02:00:01.5000000",
		-90 * time.Second:                    "-00:01:30",
	} {
		want := order{ID: 7, Waits: map[string][]*time.Duration{"a": {&wait, nil}}}
		body, err := broker.Encode(want)
		require.NoError(t, err)
		assert.JSONEq(t, `{"At": "0001-01-01T00:00:00Z", "orderId": 7, "Quoted": "0", "Note": "",
			"Waits": {"a": ["`+text+`", null]}}`, string(body))
		var got order
		require.NoError(t, broker.Decode(body, &got))
		assert.Equal(t, want, got)
	}
}

func TestEncodeFindsADurationInATypeThatHoldsItself(t *testing.T) {
	type timed struct{ Wait time.Duration }
	type tree struct {
		Children []tree
		*timed
	}
	body, err := broker.Encode(tree{Children: []tree{{timed: &timed{time.Minute}}}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"Children": [{"Children": null, "Wait": "00:01:00"}]}`, string(body))
}

type panicking struct{}

func (panicking) MarshalJSON() ([]byte, error) { panic("boom") }

func TestEncodeRefusesWhatWouldArriveEmpty(t *testing.T) {
	for cause, item := range map[string]any{
		"is nil": (*order)(nil), "is exported": struct{ id int }{7}, "unsupported": math.NaN(), "panic: boom": panicking{},
	} {
		_, err := broker.Encode(item)
		require.ErrorContains(t, err, cause)
		assert.True(t, work.IsPermanent(err))
	}
}
