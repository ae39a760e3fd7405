package sqlitestore_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/queueverify"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

// watchedStore shows each query and change to a function, which may edit it.
type watchedStore struct {
	queue.Store
	see func(call any)
}

func (s watchedStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	s.see(query)
	return s.Store.Read(ctx, prefix, query)
}

func (s watchedStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	copied := *change
	s.see(&copied)
	return s.Store.Write(ctx, prefix, &copied)
}

func verify(t *testing.T, see func(call any)) (failed []string, _ error) {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	defer store.Close()
	stores := []queue.Store{watchedStore{store, see}, watchedStore{store, see}}
	err = queueverify.Run(t.Context(), stores, work.Telemetry{Logger: slog.New(slog.DiscardHandler)}, func(result queueverify.Result) {
		if result.Err != nil {
			failed = append(failed, result.Err.Error())
		}
	})
	return failed, err
}

func TestVerifyUsesEveryKindOfReadAndWrite(t *testing.T) {
	var used sync.Map
	failed, err := verify(t, func(call any) {
		for field, value := range reflect.ValueOf(call).Elem().Fields() {
			if !value.IsZero() {
				used.Store(reflect.TypeOf(call).Elem().Name()+"."+field.Name, true)
			}
		}
	})
	require.NoError(t, err, failed)
	for _, call := range []reflect.Type{reflect.TypeFor[driver.Query](), reflect.TypeFor[driver.Change]()} {
		for field := range call.Fields() {
			_, found := used.Load(call.Name() + "." + field.Name)
			assert.True(t, found, "%s.%s is never used", call.Name(), field.Name)
		}
	}
}

func TestVerifyCatchesAStoreThatSpoilsText(t *testing.T) {
	failed, err := verify(t, func(call any) {
		if change, ok := call.(*driver.Change); ok && len(change.Inserts) == 1 && change.Inserts[0].UniqueKey == "kéy" {
			job := *change.Inserts[0]
			job.UniqueKey = "k?y"
			change.Inserts = []*driver.Job{&job}
		}
	})
	require.ErrorContains(t, err, "1 of 8 checks failed")
	assert.Equal(t, []string{"the key is k?y, and should be kéy"}, failed)
}
