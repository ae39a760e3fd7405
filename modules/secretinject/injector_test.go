package secretinject_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// vault gives every name the same secret.
type vault struct {
	mu     sync.Mutex
	name   string
	secret secretinject.Secret
	err    error
	delay  time.Duration
	reads  int

	injector *secretinject.Injector
	masked   redact.Secrets
	logs     strings.Builder
}

func (v *vault) String() string { return v.name }

func (v *vault) ReadSecret(ctx context.Context, _ string) (secretinject.Secret, error) {
	v.mu.Lock()
	v.reads++
	secret, err, delay := v.secret, v.err, v.delay
	v.mu.Unlock()
	return secret, errors.Join(err, work.Sleep(ctx, delay))
}

func (v *vault) expect(t *testing.T, want string, reads int) {
	t.Helper()
	got, err := v.injector.Resolve(t.Context(), "$$name$$")
	require.NoError(t, err)
	assert.Equal(t, want, got)
	synctest.Wait()
	assert.Equal(t, reads, v.reads)
}

func withVault(t *testing.T, test func(*testing.T, *vault)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		v := &vault{name: "the vault", secret: secretinject.Secret{Value: "first"}}
		var err error
		v.injector, err = secretinject.New(secretinject.Use(v), secretinject.Config{
			Telemetry: work.Telemetry{Secrets: &v.masked, Logger: slog.New(slog.NewTextHandler(&v.logs, nil))},
		})
		require.NoError(t, err)
		test(t, v)
	})
}

func TestPlaceholders(t *testing.T) {
	var asked []string
	values := map[string]string{
		"SECRET_A": "A", "SECRET_B": "B", "SECRET__A": "dollar", "SECRET__A_": "spaced", "SECRET_ODD": `x;"'$$b$$`,
	}
	for text, want := range map[string]string{
		"": "", "x$$y": "x$$y", "$$$$$": "$$$$$", "$$ $$": "$$ $$", "$$ $$a$$": "$$ $$a$$", "$$ $$$$a$$": "$$ $$A",
		"$$a$$$$b$$": "AB", "$$a$$$": "A$", "$$$a$$": "dollar", "$$ a $$": "spaced", "<$$a$$|$$a$$|$$": "<A|A|$$",
		"Password=$$odd$$;User=$$b$$": `Password=x;"'$$b$$;User=B`,
	} {
		asked = nil
		injector, err := secretinject.New(secretinject.Use(secretinject.Environment(func(name string) string {
			assert.NotContains(t, asked, name)
			asked = append(asked, name)
			return values[name]
		})), secretinject.Config{Lifetime: 1})
		require.NoError(t, err)
		got, err := injector.Resolve(t.Context(), text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
		assert.Equal(t, asked != nil, secretinject.HasPlaceholder(text))
	}
}

func TestNoReaderIsAnErrorOnlyForAPlaceholder(t *testing.T) {
	injector, err := secretinject.New(nil, secretinject.Config{})
	require.NoError(t, err)
	_, err = injector.Resolve(t.Context(), "plain")
	require.NoError(t, err)
	_, err = injector.Resolve(t.Context(), "Key=$$Db-Key$$")
	require.EqualError(t, err, `secret "Db-Key": no vault or other reader is set`)
}

func TestTheCacheLastsSixHoursAndMasksEveryVersion(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.expect(t, "first", 1)
		v.secret.Value = "second"
		time.Sleep(6*time.Hour - time.Second)
		v.expect(t, "first", 1)
		time.Sleep(time.Second)
		v.expect(t, "second", 2)
		assert.Equal(t, "*** ***", v.masked.Mask("first second"))

		v.name = "another vault"
		v.expect(t, "second", 3)
	})
}

func TestConcurrentReadsShareAFetchThatOutlivesItsStarter(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.delay = 10 * time.Second
		hasty, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := v.injector.Resolve(hasty, "$$name$$")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				got, _ := v.injector.Resolve(t.Context(), "$$name$$")
				assert.Equal(t, "first", got)
			})
		}
		readers.Wait()
		assert.Equal(t, 1, v.reads)
	})
}

func TestExpiry(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.secret.Expires = time.Now().Add(time.Hour)
		v.expect(t, "first", 1)
		time.Sleep(29 * time.Minute)
		v.expect(t, "first", 1)
		time.Sleep(2 * time.Minute)
		v.err = errors.New("down")
		v.expect(t, "first", 2)

		time.Sleep(30 * time.Minute)
		_, err := v.injector.Resolve(t.Context(), "$$name$$")
		require.ErrorContains(t, err, "down", "an expired value is no fallback")
	})
}

func TestAnExpiredSecretIsNotFetchedAtEachRead(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.secret.Expires = time.Now().Add(-time.Hour)
		v.expect(t, "first", 1)
		v.expect(t, "first", 1)
		time.Sleep(time.Minute)
		v.expect(t, "first", 2)
		assert.Equal(t, 1, strings.Count(v.logs.String(), "has expired"))
	})
}

func TestAnOutageIsRiddenOut(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.expect(t, "first", 1)
		time.Sleep(7 * time.Hour)
		v.secret.Value, v.err = "second", errors.New("down")
		v.expect(t, "first", 2)
		v.expect(t, "first", 2)
		assert.Equal(t, 1, strings.Count(v.logs.String(), "its last good value stays in use"))

		time.Sleep(time.Minute)
		v.err, v.delay = nil, 20*time.Second
		started := time.Now()
		v.expect(t, "first", 3)
		v.expect(t, "first", 3)
		assert.Equal(t, 5*time.Second, time.Since(started), "a slow vault holds up one read, briefly")
		time.Sleep(time.Minute)
		v.expect(t, "second", 3)
	})
}

func TestARemovedSecretIsNotServedFromTheCache(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.expect(t, "first", 1)
		time.Sleep(7 * time.Hour)
		for _, v.err = range []error{secretinject.ErrNotFound, errors.New("down")} {
			_, err := v.injector.Resolve(t.Context(), "$$name$$")
			require.ErrorIs(t, err, v.err)
		}
	})
}

func TestRefreshFindsARotationAndSparesTheVault(t *testing.T) {
	withVault(t, func(t *testing.T, v *vault) {
		v.expect(t, "first", 1)
		v.secret.Value = "second"
		for range 10 {
			got, err := v.injector.Refresh(t.Context(), "$$name$$")
			require.NoError(t, err)
			assert.Equal(t, "second", got)
		}
		v.expect(t, "second", 3)

		v.secret.Value = "third"
		time.Sleep(5 * time.Second)
		_, err := v.injector.Refresh(t.Context(), "$$name$$")
		require.NoError(t, err)
		v.expect(t, "third", 4)
	})
}

func TestAReaderOrSelectorThatGoesWrongFailsOnlyThatRead(t *testing.T) {
	exiting := secretinject.Environment(func(string) string { runtime.Goexit(); return "" })
	for says, selector := range map[string]secretinject.Selector{
		"runtime.Goexit":      secretinject.Use(exiting),
		"panic: boom":         func() (secretinject.Reader, error) { panic("boom") },
		"a nil *fs.PathError": func() (secretinject.Reader, error) { return nil, (*os.PathError)(nil) },
	} {
		injector, err := secretinject.New(selector, secretinject.Config{})
		require.NoError(t, err)
		_, err = injector.Resolve(t.Context(), "$$a$$")
		require.ErrorContains(t, err, says)
	}
}
