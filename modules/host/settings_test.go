package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
)

type config struct {
	Key   string `settings:",required"`
	Count int
}

type keyArgument struct{ Key string }

// files moves the test into a directory of its own, and returns a function that writes there.
func files(t *testing.T) func(name, text string) {
	t.Helper()
	t.Chdir(t.TempDir())
	return func(name, text string) {
		assert.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func TestEachInitRereadsSettingsAndSecrets(t *testing.T) {
	write := files(t)
	write("job.json", `{"Initialization": {"Key": "one"}}`)
	write("key", "first")
	inBubble(t, 22*time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		time.AfterFunc(1*time.Second, func() { write("job.json", `{"Initialization": {"Key": "two"}}`) })
		time.AfterFunc(6*time.Second, func() { write("job.json", `{"Initialization": `) })
		time.AfterFunc(11*time.Second, func() { write("job.json", `{"Initialization": {}}`) })
		time.AfterFunc(16*time.Second, func() {
			write("job.json", `{"Initialization": {"Key": "three"}}`)
			write("key", "second")
		})
		got := run(ctx,
			"Initialization__Count=7 -Configuration job.json -Key $$key$$ -SecretsDirectory . -RefreshIntervalSec 10",
			func(section *settings.Section[config], argument keyArgument) loop.JobFunc {
				return func(ctx context.Context) error {
					cfg, err := section.Get(ctx)
					l.note(fmt.Sprintf("%s/%d/%s", cfg.Key, cfg.Count, argument.Key))
					return err
				}
			}, argparse.Declare(keyArgument{}))
		assert.Equal(t, 0, got.code)
		assert.Equal(t, "one/7/first@0 two/7/first@5 three/7/second@20", l.String())
		assert.Regexp(t,
			`(?s)Failed to Initialize.*job.json: line 2.*Failed to Initialize.*job.json: Initialization:Key is required`, got.stderr)
	})
}

func TestSettingsProblemsAtStart(t *testing.T) {
	write := files(t)
	write("bad.json", "{\n\"Initialization\": hunter2}")
	write("secret.json", `{"Initialization": {"Key": "$$Api-Key$$"}}`)
	type parameters struct {
		dig.In
		Section *settings.Section[config]
	}
	for line, want := range map[string]string{
		"":                                 "demo: -Configuration is required",
		"-Configuration absent.json":       "cannot read the settings file",
		"-Configuration bad.json":          "bad.json: line 2, column 19",
		"-Configuration secret.json -Once": `Initialization:Key (line 1) cannot be read: secret \"Api-Key\": this program has no vault`,
	} {
		got := run(t.Context(), line, func(parameters) loop.Job { return idleJob() })
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stderr, "hunter2")
	}
}

func TestAProgramMayNameWhatTheHostProvides(t *testing.T) {
	files(t)("job.json", `{"Own": {"Count": 2}}`)
	got := run(t.Context(), "-Configuration job.json -Once",
		func(ctx context.Context, section *settings.Section[config]) (loop.Job, error) {
			cfg, err := section.Get(ctx)
			assert.Equal(t, config{"default", 2}, cfg)
			return idleJob(), err
		}, settings.ProvideSection("Own", config{Key: "default"}), argparse.Provide, settings.Provide, telemetry.Provide)
	assert.Equal(t, 0, got.code, got.stderr)
}

func TestAResolvedSecretReachesNoOutput(t *testing.T) {
	files(t)("job.json", `{"Initialization": {"Key": "$$key$$"}, "Number": "$$key$$"}`)
	for name, leak := range map[string]func(context.Context, string, *settings.Settings) error{
		"error": func(_ context.Context, key string, _ *settings.Settings) error { return errors.New(key) },
		"panic": func(_ context.Context, key string, _ *settings.Settings) error { panic(key) },
		"bad value": func(ctx context.Context, _ string, all *settings.Settings) error {
			return all.Bind(ctx, "Number", new(0))
		},
	} {
		for _, group := range []host.Group{host.Checks, host.Closers} {
			got := run(t.Context(),
				"SECRET_KEY=hunter2 -Configuration job.json -SecretsFromEnvironment -Once -LogLevel debug -LogFormat json",
				func(*settings.Section[config]) loop.Job { return idleJob() },
				host.Add(group, func(
					section *settings.Section[config], all *settings.Settings, log *slog.Logger,
				) func(context.Context) error {
					return func(ctx context.Context) error {
						cfg, _ := section.Get(ctx)
						log.Debug("settings", "all", cfg)
						return leak(ctx, cfg.Key, all)
					}
				}))
			assert.Equal(t, 1, got.code, name)
			assert.Contains(t, got.stderr, "{Key:*** Count:0}")
			assert.NotContains(t, got.stderr, "hunter2")
		}
	}
}

// addressWatcher passes on the address that the host logs.
type addressWatcher chan string

func (w addressWatcher) Write(line []byte) (int, error) {
	if match := regexp.MustCompile(`address=(\S+)`).FindSubmatch(line); match != nil {
		w <- string(match[1])
	}
	return len(line), nil
}

func TestReadinessFollowsInitAndShutdown(t *testing.T) {
	logged := make(addressWatcher, 1)
	var address string
	var seen []string
	probe := func() {
		if address == "" {
			address = <-logged
		}
		for _, path := range []string{"/healthz", "/readyz"} {
			if response, err := http.Get("http://" + address + path); assert.NoError(t, err) {
				seen = append(seen, fmt.Sprint(response.StatusCode))
				response.Body.Close()
			}
		}
	}
	program := host.New(func() loop.JobFunc {
		probe()
		return func(context.Context) error {
			probe()
			return nil
		}
	}, member(host.Workers, func(ctx context.Context) error {
		<-ctx.Done()
		probe()
		return nil
	}))
	assert.Equal(t, 0, program.Run(t.Context(), strings.Fields("-Once -HealthAddress 127.0.0.1:0"), nil,
		io.Discard, logged))
	assert.Equal(t, "200 503 200 200 200 503", strings.Join(seen, " "))
}
