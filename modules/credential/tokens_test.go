package credential

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
)

// issuer takes a second to give out numbered tokens that last an hour.
type issuer struct {
	calls atomic.Int64
	down  atomic.Bool
}

func (i *issuer) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	n := i.calls.Add(1)
	time.Sleep(time.Second)
	if i.down.Load() {
		return azcore.AccessToken{}, errors.New("down")
	}
	return azcore.AccessToken{Token: strconv.FormatInt(n, 10), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &issuer{}
		cache := newTokenCache("someone", func() (azcore.TokenCredential, error) { return source, nil },
			work.Telemetry{Logger: slog.New(slog.DiscardHandler)})
		options := policy.TokenRequestOptions{Scopes: []string{"a"}}
		expect := func(want string, waited time.Duration) {
			t.Helper()
			started := time.Now()
			token, err := cache.GetToken(t.Context(), options)
			assert.NoError(t, err) //nolint:testifylint // It also runs on other goroutines.
			assert.Equal(t, want, token.Token)
			assert.Equal(t, waited, time.Since(started))
		}

		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { expect("1", time.Second) })
		}
		callers.Wait()
		time.Sleep(29 * time.Minute)
		expect("1", 0)
		assert.EqualValues(t, 1, source.calls.Load())

		time.Sleep(2 * time.Minute)
		expect("1", 0) // Starts a renewal in the background.
		time.Sleep(2 * time.Second)
		expect("2", 0)

		time.Sleep(56 * time.Minute)
		expect("3", time.Second)

		source.down.Store(true)
		time.Sleep(56 * time.Minute)
		expect("3", time.Second)
		expect("3", 0)
		time.Sleep(5 * time.Minute)
		_, err := cache.GetToken(t.Context(), options)
		require.EqualError(t, err, "get a token for someone: down")

		source.down.Store(false)
		expect("6", time.Second)
		options.Claims = "challenge"
		expect("7", time.Second)
		options = policy.TokenRequestOptions{Scopes: []string{"b"}}
		expect("8", time.Second)
	})
}
