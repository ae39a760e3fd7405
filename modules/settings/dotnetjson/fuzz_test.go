package dotnetjson_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

func depthOf(value hujson.Value) (depth int) {
	switch node := value.Value.(type) {
	case hujson.Literal:
		return 0
	case *hujson.Object:
		for _, member := range node.Members {
			depth = max(depth, depthOf(member.Value))
		}
	case *hujson.Array:
		for _, element := range node.Elements {
			depth = max(depth, depthOf(element))
		}
	}
	return depth + 1
}

// The limit on nesting is exact, whatever strings and comments hold.
func FuzzNesting(f *testing.F) {
	f.Add("/*/ ]\" */ {\"]\\\"[[[\\\\\": [[]], // \"]]\n\"//\": [/**/[[]]]}")
	f.Fuzz(func(t *testing.T, text string) {
		text = " " + text + "\n"
		doc, err := dotnetjson.Parse([]byte(text))
		if err != nil {
			return
		}
		parseWithin := func(levels int) error {
			_, err := dotnetjson.Parse([]byte(strings.Repeat("[", levels) + text + strings.Repeat("]", levels)))
			return err
		}
		room := dotnetjson.MaxDepth - depthOf(doc.Root)
		require.NoError(t, parseWithin(room))
		require.ErrorContains(t, parseWithin(room+1), "deeper than the limit")
	})
}
