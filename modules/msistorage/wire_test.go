package msistorage_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/settings"
)

func TestProvideFollowsTheSettings(t *testing.T) {
	env := map[string]string{}
	source, err := settings.Open("", settings.Config{Getenv: func(name string) string { return env[name] }})
	require.NoError(t, err)
	c := dig.New()
	require.NoError(t, c.Provide(func() *settings.Settings { return settings.New(source, nil) }))
	require.NoError(t, msistorage.Provide(c))
	connect := func(clients *msistorage.Clients) error {
		_, err := clients.Blobs(keyed)
		return err
	}
	require.NoError(t, c.Invoke(connect))
	for value, want := range map[string]string{"True": "needs credential.Provide", "yes": "must be true or false"} {
		env[msistorage.KeyUseManagedIdentity] = value
		require.ErrorContains(t, c.Invoke(connect), want)
	}
}
