package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlfactory"
)

// verdict is what check found in one file. An error fails every job that reads that part of the file;
// a warning depends on the job, or on where and how it is run.
type verdict struct {
	File     string   `json:"file"`
	Usable   bool     `json:"usable"`
	Settings int      `json:"settings"`
	Secrets  []string `json:"settings_with_secrets"`
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check FILE", Short: "Check a settings file, without any network call", Args: arguments(1, 1),
		Long: `Check a settings file as a job would read it: its syntax and keys, SQL connection strings, Key Vault login,
feature flags and ready-made sections. It fetches no secret, connects to nothing and prints no value.
The exit code is 0 if the file is usable. What depends on the job, or on where it runs, is a warning.`,
		Example: "  jobmill check job.json --strict",
	}
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "" {
			return errors.New("the file's name is empty")
		}
		v := checkFile(cmd.Context(), args[0])
		v.Usable = len(v.Errors) == 0 && (!*strict || len(v.Warnings) == 0)
		if a.json {
			if err := a.printJSON(v); err != nil {
				return err
			}
		} else {
			a.printVerdict(v)
		}
		if !v.Usable {
			return fmt.Errorf("%s is not usable: %s, %s", v.File, count(len(v.Errors), "error"),
				count(len(v.Warnings), "warning"))
		}
		return nil
	}
	return a.withJSON(cmd)
}

func (a *app) printVerdict(v *verdict) {
	for _, text := range v.Warnings {
		a.notef("warning: %s", text)
	}
	for _, text := range v.Errors {
		a.notef("error: %s", text)
	}
	if v.Usable {
		a.printf("%s is usable: %s, %d with secrets; %s.", v.File, count(v.Settings, "setting"), len(v.Secrets),
			count(len(v.Warnings), "warning"))
	}
}

func record(list *[]string, err error) {
	if err != nil {
		*list = append(*list, strings.Split(err.Error(), "\n")...)
	}
}

func checkFile(ctx context.Context, path string) *verdict {
	v := &verdict{File: path, Secrets: []string{}, Errors: []string{}, Warnings: []string{}}
	noVariables := func(string) string { return "" }
	source, err := settings.Open(path, settings.Config{Getenv: noVariables, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		record(&v.Errors, err)
		return v
	}
	file := source.File()
	v.walk(file, "")
	for _, name := range file.Names("") {
		if strings.HasSuffix(name, "Db") || isWellKnownDatabase(name) {
			v.checkDatabase(file, name)
		}
	}
	for name, section := range map[string]any{
		"ValidationStorage": new(settings.ValidationStorage), "Email": new(settings.Email),
	} {
		if file.Has(name) && !v.hasSecretsIn(name) {
			record(&v.Warnings, file.Bind(ctx, name, section, nil))
		}
	}
	v.checkFlags(ctx, file)
	if len(v.Secrets) > 0 && !file.Has("Secrets_Directory") && !file.Has("Secrets_FromEnvironment") {
		credentials := credential.New(credential.Config{Getenv: noVariables})
		defer credentials.Close()
		if _, err := keyvault.NewVaults(keyvault.Arguments{}, source, credentials).Settings(); err != nil {
			record(&v.Warnings, fmt.Errorf("the file has secrets, but they cannot come from Key Vault: %w", err))
		}
	}
	slices.Sort(v.Warnings)
	return v
}

func (v *verdict) walk(file *settings.File, section string) {
	for _, name := range file.Names(section) {
		key := strings.TrimPrefix(section+":"+name, ":")
		if text, ok := file.Lookup(key); ok {
			v.Settings++
			if secretinject.HasPlaceholder(text) {
				v.Secrets = append(v.Secrets, key)
			}
		}
		if key != section {
			v.walk(file, key)
		}
	}
}

func (v *verdict) hasSecretsIn(section string) bool {
	return slices.ContainsFunc(v.Secrets, func(key string) bool {
		return strings.HasPrefix(strings.ToLower(key), strings.ToLower(section)+":")
	})
}

func isWellKnownDatabase(section string) bool {
	return slices.ContainsFunc([]string{
		sqlfactory.SectionGallery, sqlfactory.SectionStatistics, sqlfactory.SectionSupportRequest,
		sqlfactory.SectionValidation, sqlfactory.SectionCatalogValidation, "QueueDb", "QueueReplicaDb",
	}, func(known string) bool { return strings.EqualFold(known, section) })
}

// meantForElsewhere reports whether a value awaits a deployment's substitution, or is for a developer's
// Windows machine. A variable normally overrides those.
func meantForElsewhere(text string) bool {
	return regexp.MustCompile(`(?i)#\{|\(localdb\)|(integrated security|trusted_connection)\s*=\s*(true|yes|sspi)`).MatchString(text)
}

func (v *verdict) checkDatabase(file *settings.File, section string) {
	key := section + ":ConnectionString"
	text, _ := file.Lookup(key)
	if text == "" {
		return
	}
	list := &v.Errors
	if !isWellKnownDatabase(section) || meantForElsewhere(text) {
		list = &v.Warnings
	}
	if strings.Contains(text, "#{") && sqlfactory.Check(text) != nil {
		record(list, file.Problem(key, errors.New("has a #{...} that the deployment must fill in")))
	} else if err := sqlfactory.Check(text); err != nil {
		record(list,
			file.Problem(key, fmt.Errorf("cannot be used as it stands: %s", strings.ReplaceAll(err.Error(), "\n", ". "))))
	}
}

func (v *verdict) checkFlags(ctx context.Context, file *settings.File) {
	var flags flagrefresh.Settings
	if err := file.Bind(ctx, flagrefresh.SectionName, &flags, nil); err != nil && !v.hasSecretsIn(flagrefresh.SectionName) {
		record(&v.Errors, err)
	} else {
		record(&v.Warnings, err)
	}
	if file.Has("Features") || file.Has("Flights") { // It may be a file of flags itself.
		flags.Path = v.File
	}
	if flags.Path == "" || secretinject.HasPlaceholder(flags.Path) {
		return
	}
	if info, err := os.Stat(flags.Path); err != nil || !info.Mode().IsRegular() {
		record(&v.Warnings, file.Problem(flagrefresh.SectionName+":Path",
			errors.New("names no file here, so its flags were not checked")))
		return
	}
	text, _, err := flagrefresh.File(flags.Path)(ctx, "")
	var parsed *flagrefresh.Flags
	if err == nil {
		parsed, err = flagrefresh.Parse(text)
	}
	if err != nil {
		record(&v.Errors, fmt.Errorf("the feature flags: %w", err))
		return
	}
	for _, warning := range parsed.Warnings() {
		v.Warnings = append(v.Warnings, "the feature flags: "+warning)
	}
}
