// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repository = "../.."

// files returns the text of each file with the given extension, by path.
func files(t *testing.T, extension string) map[string]string {
	found := map[string]string{}
	root := os.DirFS(repository)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules" || name == "bin") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(root, name)
		found[name] = string(text)
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

func unindented(code string) string {
	lines := strings.Split(strings.TrimSpace(code), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func TestGoCodeInTheManualIsCompiled(t *testing.T) {
	var source strings.Builder
	for _, code := range files(t, ".go") {
		source.WriteString(unindented(code))
	}
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	for name, page := range files(t, ".md") {
		for _, block := range blocks.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(source.String(), unindented(block[1])) {
				t.Errorf("%s: no Go file has these lines:\n%s", name, block[1])
			}
		}
	}
}

func TestLinksLeadToFiles(t *testing.T) {
	code, links := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
	for name, page := range files(t, ".md") {
		for _, link := range links.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			_, err := os.Stat(path.Join(repository, path.Dir(name), link[1]))
			assert.NoError(t, err, name)
		}
	}
}
