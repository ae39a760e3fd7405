package secretinject

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// substitute agrees with a plain reading of the rule, asks once for each name, and never scans a secret.
func FuzzSubstitute(f *testing.F) {
	f.Add("a$$b$$c$$ $$d$$b$$$$$e", "$$b$$")
	f.Fuzz(func(t *testing.T, text, secret string) {
		var want strings.Builder
		wanted, parts := map[string]int{}, strings.Split(text, mark)
		for i, part := range parts {
			switch {
			case i%2 == 0:
				want.WriteString(part)
			case i == len(parts)-1:
				want.WriteString(mark + part)
			case strings.TrimSpace(part) == "":
				want.WriteString(mark + part + mark)
			default:
				want.WriteString(secret + part)
				wanted[part] = 1
			}
		}
		asked := map[string]int{}
		got, err := substitute(text, func(name string) (string, error) {
			asked[name]++
			return secret + name, nil
		})
		require.NoError(t, err)
		require.Equal(t, want.String(), got)
		require.Equal(t, wanted, asked)
		require.Equal(t, len(wanted) > 0, HasPlaceholder(text))
	})
}
