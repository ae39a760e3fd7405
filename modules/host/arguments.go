package host

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// ArgShutdownTimeoutSeconds is the argument that sets the shutdown's deadline.
const ArgShutdownTimeoutSeconds = "ShutdownTimeoutSeconds"

// Arguments are the host's own arguments.
type Arguments struct {
	Help                   bool  `help:"list the arguments and exit"`
	ShutdownTimeoutSeconds int32 `min:"1" help:"the longest that a shutdown may take"`

	OneRunner             string `help:"run the job on one instance at a time, by a lock in: queue, blob:SECTION or sql:SECTION"`
	OneRunnerLeaseSeconds int32  `min:"1" max:"3600" help:"how long a runner that has crashed keeps its place"`
}

// The default deadline fits inside the 30 s that Kubernetes allows.
func defaultArguments() Arguments {
	return Arguments{ShutdownTimeoutSeconds: 25, OneRunnerLeaseSeconds: int32(solo.DefaultLease / time.Second)}
}

// parse reads the command line over the program's defaults.
func (p *process) parse(tokens []string) error {
	defaults, err := argparse.Parse(p.defaults)
	if err == nil {
		if warnings := argparse.Warnings(defaults, p.sets...); warnings != nil {
			err = errors.New(strings.Join(warnings, "\n"))
		}
	}
	if err != nil {
		return fmt.Errorf("host.Defaults: %w", err)
	}
	args, err := argparse.Parse(tokens)
	p.args = args.WithDefaults(defaults)
	return err
}

func (p *process) help() string {
	usage := fmt.Sprintf("Usage: %s [-Name value | -Switch]...\n\n%s", p.name, argparse.Help(p.args, p.sets...))
	if p.about == "" {
		return usage
	}
	return strings.TrimSpace(p.about) + "\n\n" + usage
}
