package loop

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/argparse"
)

// These are the arguments that the loop reads.
const (
	ArgOnce                     = "Once"
	ArgSleep                    = "Sleep"
	ArgInterval                 = "Interval"
	ArgReinitializeAfterSeconds = "ReinitializeAfterSeconds"
	ArgRunTimeoutSeconds        = "RunTimeoutSeconds"
	ArgRunGraceSeconds          = "RunGraceSeconds"
)

// Arguments are the loop's arguments. A job's constructor can take them, to learn of -Once.
type Arguments struct {
	Once                     bool  `help:"make one pass and exit"`
	Sleep                    int32 `min:"0" help:"pause between passes, in milliseconds"`
	Interval                 int32 `min:"0" help:"pause between passes, in seconds; -Sleep wins over it"`
	ReinitializeAfterSeconds int32 `min:"0" help:"build the job anew only after this long (default: at every pass)"`
	RunTimeoutSeconds        int32 `min:"0" help:"cancel a pass that runs for longer (default: never)"`
	RunGraceSeconds          int32 `min:"0" help:"let a pass run on for this long at shutdown (default: cancel it at once)"`
}

func defaultArguments() Arguments { return Arguments{Sleep: int32(DefaultPause / time.Millisecond)} }

// ConfigFromArgs returns the Config that a command line asks for.
func ConfigFromArgs(args *argparse.Args) (Config, error) {
	bound := defaultArguments()
	if err := argparse.Bind(context.Background(), args, &bound, nil); err != nil {
		return Config{}, err
	}
	pause := time.Duration(bound.Sleep) * time.Millisecond
	_, hasSleep := args.Lookup(ArgSleep)
	_, hasInterval := args.Lookup(ArgInterval)
	// The user's -Interval wins over a -Sleep that is only the program's default.
	if hasInterval && (!hasSleep || args.Given(ArgInterval) && !args.Given(ArgSleep)) {
		pause = seconds(bound.Interval)
	}
	return Config{
		Once:              bound.Once,
		Pause:             max(pause, time.Nanosecond), // "-Sleep 0" means no pause, not the default one.
		ReinitializeAfter: seconds(bound.ReinitializeAfterSeconds),
		Timeout:           seconds(bound.RunTimeoutSeconds),
		Grace:             seconds(bound.RunGraceSeconds),
	}, nil
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
