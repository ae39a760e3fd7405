package secretinject_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/secretinject"
)

func BenchmarkCachedSecret(b *testing.B) {
	injector, err := secretinject.New(
		secretinject.Use(secretinject.Environment(func(string) string { return "k-123" })), secretinject.Config{})
	require.NoError(b, err)
	for b.Loop() {
		if _, err := injector.Resolve(b.Context(), "$$Api-Key$$"); err != nil {
			b.Fatal(err)
		}
	}
}
