package sqlfactory_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

type (
	reports struct{}
	archive struct{}
)

func wire(t *testing.T, env map[string]string, args ...string) (c *dig.Container, check func() error) {
	c = dig.New()
	require.NoError(t, c.Provide(func() (*argparse.Args, error) {
		return argparse.Parse(append(args, "-SecretsFromEnvironment"))
	}))
	require.NoError(t, c.Provide(func() argparse.Getenv { return func(name string) string { return env[name] } }))
	for _, provide := range []func(*dig.Container) error{
		settings.Provide, secretinject.Provide, sqlfactory.Provide,
		sqlfactory.FromSettings[reports]("AReportsDb"), sqlfactory.FromArgument[archive]("Archive"),
	} {
		require.NoError(t, provide(c))
	}
	require.NoError(t, c.Invoke(func(in struct {
		dig.In
		Databases *sqlfactory.Databases
		Checks    []func(context.Context) error `group:"checks"`
	}) {
		t.Cleanup(func() { in.Databases.Close() })
		check = func() error { return in.Checks[0](t.Context()) }
	}))
	return c, check
}

func TestConfiguredDatabasesAreProbedInOrder(t *testing.T) {
	server := serve(t, sqltest.Script{})
	base := server.ConnectionString() + ";Password=$$pw$$;Database="
	c, check := wire(t, map[string]string{
		"ValidationDb__ConnectionString": base + "validation", "GalleryDb__ConnectionString": base + "gallery",
		"AReportsDb__ConnectionString": base + "reports", "SECRET_PW": `a;"b'$$c$$`,
	}, "-Archive", base+"archive")
	require.NoError(t, check())
	var order []string
	for _, login := range server.Logins() {
		order = append(order, login.Database)
		assert.Equal(t, `a;"b'$$c$$`, login.Password)
	}
	assert.Equal(t, []string{"gallery", "validation", "reports", "archive"}, order)

	require.NoError(t, c.Invoke(func(g *sqlfactory.DB[sqlfactory.Gallery], r *sqlfactory.DB[reports], a *sqlfactory.DB[archive]) {
		assert.Equal(t, []string{"GalleryDb", "AReportsDb", "Archive"}, []string{g.Name(), r.Name(), a.Name()})
	}))
	require.ErrorContains(t, c.Invoke(func(*sqlfactory.DB[sqlfactory.Statistics]) {}), "set StatisticsDb:ConnectionString")
}

func TestProbeCanBeTurnedOff(t *testing.T) {
	server := serve(t, sqltest.Script{})
	c, check := wire(t, map[string]string{"GalleryDb__ConnectionString": server.ConnectionString()},
		"-"+sqlfactory.ArgSkipSQLProbe)
	require.NoError(t, check())
	assert.Empty(t, server.Logins())
	require.ErrorContains(t, c.Invoke(func(*sqlfactory.DB[archive]) {}), "pass -Archive")
}
