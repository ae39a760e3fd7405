// Command nuget is a job in the manner of NuGet.Jobs: a settings file with a secret, Init and Run.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
)

// Config is the section Initialization of the settings file.
type Config struct {
	Feed    string `settings:",required"`
	APIKey  string `settings:",required"`
	KeepFor time.Duration
}

type Job struct {
	config Config
	log    *slog.Logger
}

// newJob takes the place of Init. The host passes it whatever its parameters ask for.
func newJob(ctx context.Context, section *settings.Section[Config], log *slog.Logger) (*Job, error) {
	config, err := section.Get(ctx)
	if err != nil {
		return nil, err
	}
	return &Job{config: config, log: log}, nil
}

// Run is one pass. An error is logged, and the next pass follows all the same.
func (j *Job) Run(context.Context) error {
	j.log.Info("signing in", "key", j.config.APIKey) // The log shows *** in place of the secret.
	fmt.Println("cleaning", j.config.Feed, "of packages older than", j.config.KeepFor)
	return nil
}

func main() {
	host.Main(newJob, host.Name("CleanFeed"), keyvault.Provide, credential.Provide)
}
