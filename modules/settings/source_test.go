package settings_test

import (
	"context"
	"crypto/sha512"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/settings"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestASectionFollowsItsFileAndOutlivesABadOne(t *testing.T) {
	const first = `{"Initialization": {"Container": "a"}}`
	path := write(t, filepath.Join(t.TempDir(), "job.json"), first)
	var logs strings.Builder
	source, err := settings.Open(path, settings.Config{Logger: slog.New(slog.NewTextHandler(&logs, nil))})
	require.NoError(t, err)
	section := settings.SectionOf[Archive](settings.New(source, resolve))
	expect := func(container string) {
		t.Helper()
		got, err := section.Get(t.Context())
		require.NoError(t, err)
		assert.Equal(t, container, got.Container)
		assert.Equal(t, 100, got.BatchSize)
	}
	expect("a")
	require.NoError(t, source.Reload())
	assert.Equal(t, 1,
		strings.Count(logs.String(), fmt.Sprintf("bytes=%d sha512=%x", len(first), sha512.Sum512([]byte(first)))))

	write(t, path, `{"Initialization": {"Container": "b$$n$$"}}`)
	require.NoError(t, source.Reload())
	expect("b7")

	write(t, path, "{\n")
	for range 2 {
		require.ErrorContains(t, source.Reload(), "job.json: line 3")
	}
	require.NoError(t, os.Remove(path))
	require.ErrorContains(t, source.Reload(), "cannot read the settings file")
	expect("b7")
}

func TestWellKnownSectionsOnAContainer(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "job.json"), `{
		"ServiceBus": {"ConnectionString": "Key=$$n$$", "TopicPath": "t"},
		"Email": {"GalleryOwner": "Team <team@example.com>", "GalleryNoReplyAddress": "nobody",
			"ServiceBus": {"ConnectionString": "c", "TopicPath": "t"}},
		"Second": {"TopicPath": "u"}}`)
	type second settings.ServiceBus
	c := dig.New()
	require.NoError(t, c.Provide(func() (*argparse.Args, settings.Resolver, *slog.Logger, error) {
		args, err := argparse.Parse([]string{"-Configuration", path})
		return args, resolve, slog.New(slog.DiscardHandler), err
	}))
	for _, provide := range []func(*dig.Container) error{
		settings.Provide, settings.ProvideSection("Second", second{ConnectionString: "default"}),
		new(settings.Section[settings.ServiceBus]).Provide, new(settings.Section[settings.Email]).Provide,
		new(settings.Section[settings.ValidationStorage]).Provide,
	} {
		require.NoError(t, provide(c))
	}
	type checks struct {
		dig.In
		All []func(context.Context) error `group:"checks"`
	}
	require.NoError(t, c.Invoke(func(bus *settings.Section[settings.ServiceBus], all *settings.Settings, checks checks) {
		got, err := bus.Get(t.Context())
		require.NoError(t, err)
		assert.Equal(t, settings.ServiceBus{ConnectionString: "Key=7", TopicPath: "t"}, got)
		topic, err := all.Get(t.Context(), "second:topicpath")
		require.NoError(t, err)
		assert.Equal(t, "u", topic)

		var problems []string
		for _, check := range checks.All {
			if err := check(t.Context()); err != nil {
				problems = append(problems, strings.TrimPrefix(err.Error(), path+": "))
			}
		}
		assert.ElementsMatch(t, []string{
			"Email is not valid: GalleryNoReplyAddress must have the form Name <someone@example.com>",
			"ValidationStorage:ConnectionString is required; set it in the file, " +
				"or in the environment variable ValidationStorage__ConnectionString",
		}, problems)
	}))
}
