package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jobmill/jobmill/modules/queue/operate"
)

// spanValue is a flag for a span of time, which unlike pflag's own also takes days.
type spanValue struct{ *time.Duration }

func (s spanValue) Type() string { return "span" }

func (s spanValue) String() string {
	if *s.Duration == 0 {
		return "" // The help then shows no default.
	}
	return span(*s.Duration)
}

func (s spanValue) Set(text string) (err error) {
	*s.Duration, err = operate.ParseAge(text)
	if err != nil {
		return errors.New("give a number with a unit, such as 500ms, 30s, 15m, 2h or 7d")
	}
	return nil
}

// spanFlag adds a flag whose default is what value holds now.
func spanFlag(cmd *cobra.Command, value *time.Duration, name, usage string) {
	cmd.Flags().Var(spanValue{value}, name, usage)
}

// flagError rewords what pflag says of a bad value, which names Go's functions.
func flagError(cmd *cobra.Command, err error) error {
	invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err)
	if !isInvalid {
		return usageError(cmd, err)
	}
	advice := invalid.Unwrap()
	if _, isNumber := errors.AsType[*strconv.NumError](advice); isNumber {
		advice = errors.New("give a whole number that is not too large")
		if invalid.GetFlag().Value.Type() == "bool" {
			advice = errors.New("give the flag alone, or leave it out")
		}
	}
	return usageError(cmd, fmt.Errorf("--%s cannot be %q: %w", invalid.GetFlag().Name, invalid.GetValue(), advice))
}

// rewordFlagGroups puts what cobra says of flags that are missing, or that exclude each other, in a user's words.
// Cobra has no types for these errors, so they are known by their text.
func rewordFlagGroups(err error) error {
	flags := func(names, conjunction string) string {
		return english.WordSeries(strings.Fields("--"+strings.ReplaceAll(names, " ", " --")), conjunction)
	}
	missing := regexp.MustCompile(`^at least one of the flags in the group \[(.*)\] is required$`)
	if match := missing.FindStringSubmatch(err.Error()); match != nil {
		return errors.New("give " + flags(match[1], "or"))
	}
	clashing := regexp.MustCompile(`^if any flags in the group .*; \[(.*)\] were all set$`)
	if match := clashing.FindStringSubmatch(err.Error()); match != nil {
		return errors.New(flags(match[1], "and") + " cannot be given together")
	}
	return err
}

// withRaw adds the flag that turns off the masking of secrets.
func (a *app) withRaw(cmd *cobra.Command) *cobra.Command {
	const usage = "print JSON with payloads and all else exactly as stored, secrets too"
	cmd.Flags().BoolFunc("raw", usage, func(text string) (err error) {
		a.raw, err = strconv.ParseBool(text)
		a.json = a.json || a.raw
		return err
	})
	return cmd
}
