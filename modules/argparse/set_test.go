package argparse_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
)

type options struct {
	Directory string `arg:",required,literal" help:"the tree to read"`
	Slots     int32  `min:"1" max:"64"`
	Key       string `arg:"ApiKey"`
	Mode      string `oneof:"fast,safe"`
	Once      bool
	Wait      time.Duration
	Since     *time.Time
	Skipped   chan int `arg:"-"`
}

func (o options) Validate() error {
	if o.Once && o.Wait > 0 {
		return errors.New("-Wait cannot go with -Once")
	}
	return nil
}

func resolve(_ context.Context, text string) (string, error) {
	if text == "$$gone$$" {
		return "", errors.New("no such secret")
	}
	return strings.ReplaceAll(text, "$$n$$", "7"), nil
}

func describe(t *testing.T) *argparse.Set {
	t.Helper()
	set, err := argparse.Describe(options{Slots: 4})
	require.NoError(t, err)
	return set
}

func TestBind(t *testing.T) {
	got := options{Slots: 4, Key: "kept"}
	require.NoError(t, argparse.Bind(t.Context(),
		parse(t, "-directory|$$n$$|-SLOTS|$$n$$|-Mode|FAST|-Wait|90s|-Since|2024-01-31"), &got, resolve))
	since := time.Date(2024, 1, 31, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, options{
		Directory: "$$n$$", Slots: 7, Key: "kept", Mode: "fast", Wait: 90 * time.Second, Since: &since,
	}, got)
}

func TestBadValuesNameTheArgumentAndNotTheValue(t *testing.T) {
	for line, want := range map[string]string{
		"-Once":                             "-Directory is required: the tree to read",
		"-Directory|-Once":                  "-Directory needs a value after it, and a value cannot start with a hyphen",
		"-Directory|d|-Slots|hunter2":       "-Slots must be a whole number",
		"-Directory|d|-Slots|3000000000":    "-Slots is out of range for a 32-bit integer",
		"-Directory|d|-Slots|0":             "-Slots must be 1 or more",
		"-Directory|d|-Slots|65":            "-Slots must be 64 or less",
		"-Directory|d|-Wait|30":             "-Wait needs a unit, as in 30s or 5m",
		"-Directory|d|-ApiKey|$$gone$$":     "-ApiKey cannot be read: no such secret",
		"-Directory|d|-Once|-Wait|1s":       "-Wait cannot go with -Once",
		"-Directory|d|-Mode|x|-Once|please": "-Mode must be one of fast, safe\n-Once must be true or false",
	} {
		var got options
		require.EqualError(t, argparse.Bind(t.Context(), parse(t, line), &got, resolve), want)
		assert.Zero(t, got, "a failed Bind leaves its target alone")
	}
}

func TestCheckLeavesSecretsForLater(t *testing.T) {
	set := describe(t)
	require.NoError(t, argparse.Check(parse(t, "-Directory|d|-Slots|$$n$$"), set))
	require.EqualError(t, argparse.Check(parse(t, "-Directory|d|-Slots|x"), set, set), "-Slots must be a whole number")
}

func TestDescribeRefusesBadDeclarations(t *testing.T) {
	for want, defaults := range map[string]any{
		"declared by a struct": 3,
		"no argument can have": struct{ A []int }{},
		"unknown option": struct {
			A int `arg:",needed"`
		}{},
		`write arg:",required"`: struct {
			A int `arg:"required"`
		}{},
		"a numeric field": struct {
			A string `min:"1"`
		}{},
	} {
		_, err := argparse.Describe(defaults)
		require.ErrorContains(t, err, want)
	}
}

func TestWarnings(t *testing.T) {
	for line, want := range map[string]string{
		"-ConsoleLogOnly|-verbose|true|-once|-Help": "",
		"-Onec":             "argument -Onec is unknown; the nearest known one is -Once",
		"-Dir|x":            "argument -Dir is unknown; the nearest known one is -Directory",
		"--once":            "argument --once is unknown; the nearest known one is -Once",
		"-Slots|1|-slots|2": "-slots is given more than once; the first one counts",
		"--apikey=hunter2": "argument --apikey is unknown; the nearest known one is -ApiKey, " +
			"and a value follows its name after a space, not after an equals sign",
		"-ApiKey|-Modest123": "the argument at word 2 is unknown; the nearest known one is -Mode",
		"-Once\x1b[2J":       "the argument at word 1 is unknown; the nearest known one is -Once",
	} {
		assert.Equal(t, want, strings.Join(argparse.Warnings(parse(t, line), describe(t)), "\n"), line)
	}
}

func TestHelpShowsChangedDefaultsAndNoGivenValue(t *testing.T) {
	help := argparse.Help(parse(t, "-ApiKey|hunter2").WithDefaults(parse(t, "-Slots|9")), describe(t))
	assert.Regexp(t, `-Slots integer +\(default 9\)`, help)
	assert.NotContains(t, help, "hunter2")
}

func TestDeclareOnAContainerOfOnesOwn(t *testing.T) {
	type module struct{ ApiKey string } //nolint:revive // It is the argument's name.
	c := dig.New()
	require.NoError(t, c.Provide(func() *argparse.Args { return parse(t, "-Directory|d|-ApiKey|$$n$$") }))
	require.NoError(t, c.Provide(func(module) argparse.Resolver { return resolve }))
	require.NoError(t, argparse.Declare(options{Slots: 2})(c))
	require.NoError(t, argparse.DeclareModule("Module", module{})(c))
	require.NoError(t, c.Invoke(func(o options, m module) {
		assert.Equal(t, options{Directory: "d", Slots: 2, Key: "7"}, o)
		assert.Equal(t, "$$n$$", m.ApiKey)
	}))
}
