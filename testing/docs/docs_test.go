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

// The queue's own examples have no store to run on, so each must have the lines of one that runs elsewhere.
func TestTheQueuesExamplesAreRun(t *testing.T) {
	var own, running strings.Builder
	for name, code := range files(t, ".go") {
		switch {
		case strings.HasPrefix(name, "modules/queue/example"):
			own.WriteString(code)
		case strings.HasPrefix(path.Base(name), "example"):
			running.WriteString(unindented(code))
		}
	}
	examples := regexp.MustCompile(`(?sm)^func (Example\w*)\(\) \{(.*?)^\}`).FindAllStringSubmatch(own.String(), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		name, body := example[1], example[2]
		if !strings.Contains(body, "// Output:") && !strings.Contains(running.String(), unindented(body)) {
			t.Errorf("no example that runs has the lines of queue's %s", name)
		}
	}
}

// anchors returns the names by which links can point to a page's headings, as GitHub makes them.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, "#"+strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	code, links := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
	pages := files(t, ".md")
	for name, page := range pages {
		for _, link := range links.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := os.Stat(path.Join(repository, target))
			if assert.NoError(t, err, name) && anchor != "" && path.Ext(target) == ".md" {
				assert.Contains(t, anchors(pages[target]), anchor, "%s links to %s", name, target)
			}
		}
	}
}
