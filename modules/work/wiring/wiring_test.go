package wiring_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/work/wiring"
)

func TestScopesKeepConstructorsApartAndAnnounceThem(t *testing.T) {
	c := dig.New()
	for _, name := range []string{"a", "b"} {
		scope, err := wiring.Scope(c, name, func() string { return name })
		require.NoError(t, err)
		require.NoError(t, scope.Invoke(func(made string) { assert.Equal(t, name, made) }))
	}
	constructor := reflect.TypeFor[func() string]()
	assert.Equal(t, []reflect.Type{constructor, constructor}, wiring.Announced(c))

	_, err := wiring.Scope(c, "c", "no function")
	require.Error(t, err)
}
