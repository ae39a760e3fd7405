package main

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"text/template"

	"github.com/spf13/cobra"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

//go:embed starter
var starter embed.FS

const modulePrefix = "github.com/jobmill/jobmill/modules/"

// firstVersion is the version at which modules require each other until it is tagged.
const firstVersion = "v0.1.0"

// starterModules are the modules that the starter imports, and then those that they require.
func starterModules() (imported, required []string) {
	return []string{"host", "queue", "sqlitestore", "work"}, []string{
		"argparse", "credential", "cron", "loop", "secretinject", "settings", "telemetry",
	}
}

// project is a job to write.
type project struct {
	Name              string
	directory, module string
	clone             string // The clone of jobmill that it builds against, if any.
	released          bool
}

func (a *app) newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "new DIRECTORY", Short: "Write a small job that builds and runs", Args: arguments(1, 1),
		Long: `Write a Go module with a small job, a queue and a worker, and fetch what it needs.
If this command was built in a clone of jobmill, the job builds against that clone.`,
		Example: `  jobmill new mailer --module example.com/shop/mailer
  cd mailer && go run . -Once`,
	}
	p := project{released: buildVersion() != "unreleased" && !module.IsPseudoVersion(buildVersion())}
	cmd.Flags().StringVar(&p.module, "module", "", "the module's `path` (default example.com/ and the directory's name)")
	cmd.Flags().StringVar(&p.clone, "clone", ownClone(),
		"build against the clone of jobmill in this `directory`; if empty, against the published modules")
	noFetch := cmd.Flags().Bool("no-fetch", false, "only write the files, and print the go commands that remain")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		p.directory, err = filepath.Abs(args[0])
		if err != nil {
			return err
		}
		p.Name = filepath.Base(p.directory)
		p.module = cmp.Or(p.module, "example.com/"+p.Name)
		if err := p.write(); err != nil {
			return err
		}
		remaining := p.fetchCommands()
		for ; len(remaining) > 0 && !*noFetch; remaining = remaining[1:] {
			err = a.runGo(cmd.Context(), p.directory, remaining[0])
			if err != nil {
				break
			}
		}
		a.printf("Wrote %s. To run it:\n\n  cd %s", p.module, args[0])
		for _, command := range append(remaining, "run . -Once") {
			a.printf("  go %s", command)
		}
		return err
	}
	return cmd
}

// ownClone returns the clone that this program was built in, if it is still there.
func ownClone() string {
	_, source, _, _ := runtime.Caller(0)
	if clone := filepath.Join(source, "..", "..", ".."); filepath.IsAbs(source) &&
		exists(filepath.Join(clone, "modules", "host", "go.mod")) {
		return clone
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (p *project) write() error {
	if err := module.CheckImportPath(p.module); err != nil {
		return fmt.Errorf("%w; choose another name, or give --module", err)
	}
	if entries, err := os.ReadDir(p.directory); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and was left as it is; name a new directory", p.directory)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	goMod, err := p.goMod()
	if err != nil {
		return err
	}
	files := map[string]string{"go.mod": goMod}
	if p.insideWorkspace() {
		files["go.work"] = "// This keeps the job apart from the workspace around it.\ngo 1.26.0\n\nuse .\n"
	}
	templates, err := template.ParseFS(starter, "starter/*.tmpl")
	if err != nil {
		return err
	}
	for name, source := range map[string]string{
		"main.go": "main.go.tmpl", "README.md": "README.tmpl", ".gitignore": "gitignore.tmpl",
	} {
		var text strings.Builder
		if err := templates.ExecuteTemplate(&text, source, p); err != nil {
			return err
		}
		files[name] = text.String()
	}
	err = os.MkdirAll(p.directory, 0o777)
	for name, text := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(p.directory, name), []byte(text), 0o666)
		}
	}
	return err
}

func (p *project) insideWorkspace() bool {
	for directory := p.directory; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if exists(filepath.Join(filepath.Dir(directory), "go.work")) {
			return true
		}
	}
	return false
}

func (p *project) goMod() (string, error) {
	text := fmt.Sprintf("module %s\n\ngo 1.26.0\n", modfile.AutoQuote(p.module))
	switch {
	case p.clone != "":
		modules, err := filepath.Abs(filepath.Join(p.clone, "modules"))
		if err != nil || !exists(filepath.Join(modules, "host", "go.mod")) {
			return "", fmt.Errorf("%s is not a clone of jobmill; --clone names the directory that holds go.work", p.clone)
		}
		entries, err := os.ReadDir(modules)
		text += "\n// To use published versions in place of the clone, delete this block and run \"go mod tidy\".\nreplace (\n"
		for _, entry := range entries {
			if directory := filepath.Join(modules, entry.Name()); exists(filepath.Join(directory, "go.mod")) {
				text += fmt.Sprintf("\t%s%s => %s\n", modulePrefix, entry.Name(),
					modfile.AutoQuote(filepath.ToSlash(directory)))
			}
		}
		return text + ")\n", err
	case !p.released:
		text += "\n// Delete this block once " + firstVersion + " is tagged.\nexclude (\n"
		imported, required := starterModules()
		for _, name := range append(imported, required...) {
			text += fmt.Sprintf("\t%s%s %s\n", modulePrefix, name, firstVersion)
		}
		return text + ")\n", nil
	}
	return text, nil
}

func (p *project) fetchCommands() []string {
	if p.clone != "" || p.released {
		return []string{"mod tidy"}
	}
	imported, _ := starterModules()
	return []string{"get " + modulePrefix + strings.Join(imported, "@main "+modulePrefix) + "@main", "mod tidy"}
}

func (a *app) runGo(ctx context.Context, directory, command string) error {
	a.notef("Running go %s...", command)
	cmd := exec.CommandContext(ctx, "go", strings.Fields(command)...)
	cmd.Dir = directory
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the files are written, but \"go %s\" failed: %w\n%s", command, err, output)
	}
	return nil
}
