package credential

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/sync/singleflight"

	"github.com/jobmill/jobmill/modules/work"
)

const (
	renewAhead   = 30 * time.Minute // With less than this left, a token is renewed in the background.
	renewNow     = 5 * time.Minute  // With less than this left, callers wait for the new token.
	renewRest    = 30 * time.Second // This is the pause between renewals of a token that still works.
	loginTimeout = 2 * time.Minute  // This outlasts the SDK's retries for a metadata service that is starting.
)

// tokenCache is a credential that keeps its tokens. Each renewal uses a new SDK credential, which
// reads the certificate afresh and has no cached token to hand back.
type tokenCache struct {
	who       string
	login     func() (azcore.TokenCredential, error)
	telemetry work.Telemetry
	renewals  singleflight.Group

	mu     sync.Mutex
	tokens map[string]heldToken
}

type heldToken struct {
	azcore.AccessToken
	restUntil time.Time
}

func newTokenCache(who string, login func() (azcore.TokenCredential, error), telemetry work.Telemetry) *tokenCache {
	return &tokenCache{who: who, login: login, telemetry: telemetry, tokens: map[string]heldToken{}}
}

func (t *tokenCache) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	key := fmt.Sprintf("%q %q %t", options.Scopes, options.TenantID, options.EnableCAE)
	if options.Claims != "" { // A claims challenge means that the held token was refused.
		return t.renew(ctx, key, options)
	}

	t.mu.Lock()
	held := t.tokens[key]
	left := time.Until(held.ExpiresOn)
	if left > renewAhead || left > 0 && time.Now().Before(held.restUntil) {
		t.mu.Unlock()
		return held.AccessToken, nil
	}
	// The renewal is shared, so it does not end with the caller that happened to start it.
	renewed := t.renewals.DoChan(key, func() (any, error) { return t.renew(context.WithoutCancel(ctx), key, options) })
	t.mu.Unlock()
	if left > renewNow {
		return held.AccessToken, nil
	}
	select {
	case <-ctx.Done():
		return azcore.AccessToken{}, fmt.Errorf("wait for a token for %s: %w", t.who, context.Cause(ctx))
	case result := <-renewed:
		if result.Err != nil && time.Now().Before(held.ExpiresOn) {
			return held.AccessToken, nil
		}
		return result.Val.(azcore.AccessToken), result.Err
	}
}

func (t *tokenCache) renew(
	ctx context.Context, key string, options policy.TokenRequestOptions,
) (token azcore.AccessToken, err error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	err = work.Recover(func() error {
		credential, err := t.login()
		if err == nil {
			token, err = credential.GetToken(ctx, options)
		}
		return err
	})

	t.mu.Lock()
	held := t.tokens[key]
	if err == nil {
		held.AccessToken = token
	}
	held.restUntil = time.Now().Add(renewRest)
	t.tokens[key] = held
	t.mu.Unlock()

	if err == nil {
		return token, nil
	}
	if time.Now().Before(held.ExpiresOn) {
		t.telemetry.Log().WarnContext(ctx, "a token could not be renewed; the current one stays in use",
			"identity", t.who, "expires", held.ExpiresOn, t.telemetry.ErrorAttr(err))
	}
	return azcore.AccessToken{}, fmt.Errorf("get a token for %s: %w", t.who, err)
}
