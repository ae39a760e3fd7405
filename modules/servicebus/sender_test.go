package servicebus

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

func TestAHeaderThatCannotBeHonouredIsRefused(t *testing.T) {
	var cfg SenderConfig
	cfg.ConnectionString = keyed
	_, err := NewSender[int](cfg)
	require.ErrorContains(t, err, "set one of QueueName and TopicPath")

	cfg.QueueName = "orders"
	sender, err := NewSender[int](cfg)
	require.NoError(t, err)
	require.NoError(t, sender.Close(t.Context())) // So that nothing can leave.
	for cause, header := range map[string]Header{
		"128 characters":     {ID: strings.Repeat("x", 129)},
		"set only SessionID": {SessionID: "a", PartitionKey: "b"},
		"49 days":            {TimeToLive: math.MaxInt64},
		"year 10000":         {At: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		err := sender.SendWith(t.Context(), 0, header)
		require.ErrorContains(t, err, cause)
		assert.True(t, work.IsPermanent(err))
	}
}

func TestAnOptionalSenderWithoutAConnectionIsOff(t *testing.T) {
	c, provide := dig.New(), ProvideSender[int]("Out", SenderConfig{Sending: broker.Sending{Optional: true}})
	require.NoError(t, provide(c))
	require.ErrorIs(t, c.Invoke(func(s *Sender[int]) error { return s.Send(t.Context(), 0) }), broker.ErrOff)
	assert.ErrorContains(t, provide(c), "one sender for each type")
}
