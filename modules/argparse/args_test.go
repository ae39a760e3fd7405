package argparse_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/argparse"
)

// parse splits line at "|", so that values can hold spaces.
func parse(t *testing.T, line string) *argparse.Args {
	t.Helper()
	args, err := argparse.Parse(strings.FieldsFunc(line, func(r rune) bool { return r == '|' }))
	require.NoError(t, err)
	return args
}

func TestParse(t *testing.T) {
	type values = map[string]string
	for line, want := range map[string]values{
		``:                                 {},
		`-Configuration|conf\prod.json`:    {"Configuration": `conf\prod.json`},
		`-Task|Digest|-verbose|true|-Once`: {"Task": "Digest", "verbose": "true", "Once": "True"},
		`-Configuration|D:\Night Job\a.json|-Seed|-Verify|-Once`: {
			"Configuration": `D:\Night Job\a.json`, "Seed": "True", "Verify": "True", "Once": "True",
		},
		`-Source_main|acct:$$Key-1$$:box|-vaultName|v`: {"Source_main": "acct:$$Key-1$$:box", "vaultName": "v"},
		`-ConsoleLogOnly|-Db|Server=s;User ID=$$U$$|-Interval|9`: {
			"ConsoleLogOnly": "True", "Db": "Server=s;User ID=$$U$$", "Interval": "9",
		},
		`-Once|true`:   {"Once": "true"},
		`-A|1|-a|2`:    {"A": "1"},
		`-Sleep|-1`:    {"Sleep": "True", "1": "True"},
		`--a=b`:        {"-a=b": "True"},
		`-dbg|-A|-dbg`: {"A": "True", "dbg": "True"},
		`-dbg`:         {},
	} {
		args, got := parse(t, line), values{}
		for _, name := range args.Names() {
			value, ok := args.Lookup(strings.ToUpper(name))
			assert.True(t, ok, name)
			got[name] = value
		}
		assert.Equal(t, want, got, line)
	}
}

func TestParseErrorsGiveThePositionAndNotTheText(t *testing.T) {
	for want, tokens := range map[string][]string{
		"word 1 of the command line is a lone hyphen":        {"-"},
		"word 2 of the command line is empty":                {"-A", ""},
		"word 1 of the command line is a value with no name": {"hunter2"},
		"word 3 of the command line is a value with no name": {"-Password", "my", "hunter2"},
	} {
		_, err := argparse.Parse(tokens)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestDefaults(t *testing.T) {
	args := parse(t, "-A|1").WithDefaults(parse(t, "-a|2|-B|3"))
	a, _ := args.Lookup("A")
	b, _ := args.Lookup("b")
	assert.Equal(t, "1 3", a+" "+b)
	assert.True(t, args.Given("a"))
	assert.False(t, args.Given("B"))

	_, ok := (*argparse.Args)(nil).Lookup("A")
	assert.False(t, ok)
}

func TestWantsHelp(t *testing.T) {
	for _, line := range []string{"-Help", "--help", "-h", "-A|1|-?"} {
		assert.True(t, parse(t, line).WantsHelp(), line)
	}
	assert.False(t, parse(t, "-Topic|help").WantsHelp())
}
