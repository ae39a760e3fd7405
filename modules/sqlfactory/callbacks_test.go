package sqlfactory_test

import (
	"context"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlfactory"
)

func TestACallbackThatGoesWrongFailsOnlyThatLogin(t *testing.T) {
	for says, cfg := range map[string]sqlfactory.Config{
		"panic: boom": {ConnectionString: func() string { panic("boom") }},
		"runtime.Goexit": {Resolve: func(context.Context, string) (string, error) {
			runtime.Goexit()
			return "", nil
		}},
		"a nil *fs.PathError": {Resolve: func(context.Context, string) (string, error) { return "", (*os.PathError)(nil) }},
	} {
		pool := open(t, "Server=127.0.0.1,1;User ID=u;Password=$$p$$", cfg)
		require.ErrorContains(t, pool.Probe(t.Context()), says)
	}
}
