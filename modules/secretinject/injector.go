// Package secretinject replaces "$$name$$" placeholders in arguments and settings with secrets from a
// [Reader], through a cache that rides out the reader's outages.
//
// Package keyvault reads Azure Key Vault; [Directory] and [Environment] serve local runs.
package secretinject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	// DefaultLifetime is how long a secret is cached when no other time is set.
	DefaultLifetime = 6 * time.Hour

	expiryMargin = 30 * time.Minute // A secret this close to its expiry is stale.
	fetchTimeout = 30 * time.Second
	patience     = 5 * time.Second  // A caller that has a stale value to fall back on waits this long.
	outageRest   = 30 * time.Second // A reader that has failed is left alone for this long.
	expiredRest  = time.Minute      // A secret that had expired when it was fetched is used for this long.
	refreshRest  = 5 * time.Second  // After a Refresh that found nothing new, the next one waits this long.
)

// ErrNotFound is wrapped by a [Reader] whose secret is absent or disabled. That is no outage, so the
// cached value is dropped.
var ErrNotFound = errors.New("no such secret")

// Secret is the latest version of a secret.
type Secret struct {
	Value   string
	Expires time.Time // Zero means never.
}

// Reader fetches secrets. It must be safe for concurrent use.
type Reader interface {
	ReadSecret(ctx context.Context, name string) (Secret, error)
	// String says where the secrets are, such as a vault's URL. Readers that say the same share cached values.
	String() string
}

// Selector returns the Reader to use now, or an error that says why there is none. It is called only
// when a placeholder is met, so a job without any needs no reader.
type Selector func() (Reader, error)

// Use returns the Selector that always picks reader.
func Use(reader Reader) Selector { return func() (Reader, error) { return reader, nil } }

// Config tunes an [Injector]. The zero value is ready to use.
type Config struct {
	Lifetime  time.Duration  // How long a secret is cached. Zero means 6 h.
	Telemetry work.Telemetry // Its Logger hears of outages, and its Secrets learn every value fetched.
}

// Injector resolves placeholders. It is safe for concurrent use.
type Injector struct {
	cfg      Config
	selector Selector
	fetches  singleflight.Group

	mu    sync.Mutex
	cache map[cacheKey]cached
}

type cacheKey struct{ reader, name string }

func (k cacheKey) String() string { return k.reader + "\x00" + k.name }

type cached struct {
	Secret
	fetched      time.Time
	restUntil    time.Time // Before this, the value serves even when stale.
	refreshAfter time.Time // Before this, Refresh acts as Resolve.
}

func (c cached) expiresWithin(d time.Duration) bool {
	return !c.Expires.IsZero() && time.Until(c.Expires) <= d
}

func (c cached) cameExpired() bool { return !c.Expires.IsZero() && !c.Expires.After(c.fetched) }

// New returns an Injector with an empty cache. With a nil selector, every placeholder is an error.
func New(selector Selector, cfg Config) (*Injector, error) {
	if cfg.Lifetime < 0 {
		return nil, fmt.Errorf("secretinject: Lifetime is %v; set it above 0, or omit it for 6h", cfg.Lifetime)
	}
	cfg.Lifetime = cmp.Or(cfg.Lifetime, DefaultLifetime)
	if selector == nil {
		selector = func() (Reader, error) { return nil, errors.New("no vault or other reader is set") }
	}
	return &Injector{cfg: cfg, selector: selector, cache: map[cacheKey]cached{}}, nil
}

// Resolve returns text with each placeholder replaced by its secret, as it is and with no quoting.
// To put secrets into a format that needs quoting, parse first and resolve each value.
// Under [settings.WithRefresh] it is [Injector.Refresh].
func (i *Injector) Resolve(ctx context.Context, text string) (string, error) {
	return i.resolve(ctx, text, settings.WantsRefresh(ctx))
}

// Refresh is Resolve past the cache, for when a secret has been refused and may have been rotated.
// A secret that turns out unchanged is not fetched this way again for 5 s.
func (i *Injector) Refresh(ctx context.Context, text string) (string, error) {
	return i.resolve(ctx, text, true)
}

func (i *Injector) resolve(ctx context.Context, text string, refresh bool) (string, error) {
	return substitute(text, func(name string) (string, error) {
		value, err := i.secret(ctx, name, refresh)
		if err != nil {
			return "", fmt.Errorf("secret %q: %w", name, err)
		}
		return value, nil
	})
}

// choose asks the selector for the reader of a secret. It is on the path of a cached one, where a goroutine
// would cost ten times the rest, so it guards only against panics and unsound errors.
func (i *Injector) choose(name string) (reader Reader, key cacheKey, err error) {
	err = work.Recover(func() (err error) {
		reader, err = i.selector()
		if err == nil {
			key = cacheKey{reader.String(), name}
		}
		return err
	})
	return reader, key, err
}

func (i *Injector) secret(ctx context.Context, name string, refresh bool) (string, error) {
	reader, key, err := i.choose(name)
	if err != nil {
		return "", err
	}

	i.mu.Lock()
	last, known := i.cache[key]
	canFallBack := known && !last.expiresWithin(0)
	fresh := time.Since(last.fetched) < i.cfg.Lifetime && !last.expiresWithin(expiryMargin)
	serves := canFallBack && (fresh || time.Now().Before(last.restUntil))
	// Key Vault goes on giving out an expired secret, and would throttle a job that asked at each read.
	serves = serves || last.cameExpired() && time.Since(last.fetched) < min(expiredRest, i.cfg.Lifetime)
	if serves && (!refresh || time.Now().Before(last.refreshAfter)) {
		i.mu.Unlock()
		return last.Value, nil
	}
	// The fetch is shared, so it does not end with the caller that happened to start it.
	fetched := i.fetches.DoChan(key.String(), func() (any, error) {
		return i.fetch(context.WithoutCancel(ctx), reader, key, refresh)
	})
	i.mu.Unlock()

	var impatient <-chan time.Time
	if canFallBack {
		impatient = time.After(patience)
	}
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case <-impatient:
		err = fmt.Errorf("%s has not answered for %v", key.reader, patience)
	case result := <-fetched:
		err = result.Err
		if err == nil {
			return result.Val.(string), nil
		}
	}
	return i.fallBack(ctx, key, err)
}

func (i *Injector) fetch(ctx context.Context, reader Reader, key cacheKey, refresh bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var secret Secret
	err := work.Isolate(func() (err error) {
		secret, err = reader.ReadSecret(ctx, key.name)
		return err
	})
	i.cfg.Telemetry.Secrets.Add(secret.Value)

	i.mu.Lock()
	defer i.mu.Unlock()
	i.fetches.Forget(key.String()) // This happens under the lock, so that no caller joins a fetch that is already over.
	if errors.Is(err, ErrNotFound) {
		delete(i.cache, key)
	}
	if err != nil {
		return "", err
	}
	next := cached{Secret: secret, fetched: time.Now()}
	if refresh && secret.Value == i.cache[key].Value {
		next.refreshAfter = next.fetched.Add(refreshRest)
	}
	if next.cameExpired() && !i.cache[key].cameExpired() {
		i.cfg.Telemetry.Log().WarnContext(ctx, "a secret has expired, and is used all the same; renew it",
			"secret", key.name)
	}
	i.cache[key] = next
	return secret.Value, nil
}

// fallBack returns the last good value, if there is one that has not expired, and else cause.
func (i *Injector) fallBack(ctx context.Context, key cacheKey, cause error) (string, error) {
	i.mu.Lock()
	last, known := i.cache[key]
	if !known || last.expiresWithin(0) {
		i.mu.Unlock()
		return "", cause
	}
	now := time.Now()
	alreadyReported := now.Before(last.restUntil)
	last.restUntil, last.refreshAfter = now.Add(outageRest), now.Add(refreshRest)
	i.cache[key] = last
	i.mu.Unlock()

	if !alreadyReported {
		i.cfg.Telemetry.Log().WarnContext(ctx, "a secret could not be fetched; its last good value stays in use",
			"secret", key.name, "age", now.Sub(last.fetched).Round(time.Second), i.cfg.Telemetry.ErrorAttr(cause))
	}
	return last.Value, nil
}
