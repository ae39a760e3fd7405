package bridge_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
)

func newOutbox[T any](t *testing.T, send bridge.Send[T]) (*queuetest.Bench, *bridge.Outbox[T]) {
	b := queuetest.New(t, queuetest.Config{Worker: queue.WorkerConfig{Slots: 1}})
	outbox, err := bridge.NewOutbox(b.Queue, "notes", send)
	require.NoError(t, err)
	outbox.Handle(b.Worker)
	return b, outbox
}

func publish[T any](t *testing.T, b *queuetest.Bench, outbox *bridge.Outbox[T], commit bool, key string, item T) string {
	tx, err := b.Store.DB().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	id, err := outbox.Publish(t.Context(), tx, key, item)
	require.NoError(t, err)
	if commit {
		require.NoError(t, tx.Commit())
	}
	return id.String()
}

func TestAnOutboxSendsWhatCommitsInOrderThroughAnOutage(t *testing.T) {
	down, ids := true, map[string]string{}
	var sent []string
	b, outbox := newOutbox(t, func(_ context.Context, item, id, key string) error {
		assert.Equal(t, ids[item], id, "the id is the same at each attempt")
		if down && item == "a1" {
			return errors.New("the broker is down")
		}
		sent = append(sent, key+"/"+item)
		return nil
	})
	for _, item := range []string{"a1", "a2", "b1", "a3"} {
		ids[item] = publish(t, b, outbox, true, item[:1], item)
	}
	publish(t, b, outbox, false, "b", "undone")
	b.Advance(15 * time.Minute) // That takes more attempts than a job has by default.
	assert.Equal(t, []string{"b/b1"}, sent)

	down = false
	ids["free"] = publish(t, b, outbox, true, "", "free")
	b.Advance(time.Minute)
	assert.Equal(t, []string{"b/b1", "/free", "a/a1", "a/a2", "a/a3"}, sent)
}

func TestAnOutboxKeepsLargeNumbers(t *testing.T) {
	var sent []byte
	b, outbox := newOutbox(t, func(_ context.Context, item map[string]any, _, _ string) (err error) {
		sent, err = json.Marshal(item)
		return err
	})
	publish(t, b, outbox, true, "a", map[string]any{"n": int64(1<<62 + 1)})
	b.RunUntilIdle()
	assert.Contains(t, string(sent), "4611686018427387905")
}

func TestAnOutboxRefusesWhatCouldNeverBeSent(t *testing.T) {
	send := func(context.Context, *int, string, string) error { return nil }
	b, outbox := newOutbox(t, send)
	_, err := outbox.Job("a", nil)
	require.ErrorContains(t, err, "is nil")
	_, err = outbox.Job(strings.Repeat("k", 129), new(1))
	require.ErrorContains(t, err, "hash a longer one")
	_, err = bridge.NewOutbox(b.Queue, "two words", send)
	require.ErrorContains(t, err, "ASCII letters")
}
