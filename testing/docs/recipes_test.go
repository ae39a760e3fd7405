package docs_test

import (
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/testing/programtest"
)

func TestRecipesPrintWhatTheirPagesSay(t *testing.T) {
	const needsServer = "server.md" // The suite in testing/pgqueue follows this one.
	pages := files(t, ".md")
	for name := range pages {
		directory, file := path.Split(name)
		if directory != "docs/recipes/" || file == "README.md" {
			continue
		}
		assert.Contains(t, pages["docs/recipes/README.md"], "("+file+")")
		if file != needsServer {
			t.Run(strings.TrimSuffix(file, ".md"), func(t *testing.T) {
				programtest.FollowRecipe(t, path.Join(repository, name))
			})
		}
	}
}

func TestTheFirstProgramSendsItsMail(t *testing.T) {
	hello := exec.CommandContext(t.Context(), programtest.Build(t, "jobs/hello"))
	hello.Dir = t.TempDir()
	output, err := hello.CombinedOutput()
	require.NoError(t, err)
	assert.Equal(t, "welcome, ada@example.com\n", string(output))
}
