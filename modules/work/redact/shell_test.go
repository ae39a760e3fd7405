package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/work/redact"
)

func TestShellArgumentsStayText(t *testing.T) {
	assert.Equal(t, `tenant:acme 'a b' 'a$(b)c' 'it'\''s' ''`, redact.ShellArguments("tenant:acme", "a b", "a$(b)c", "it's", ""))
	assert.Equal(t, "-- first --second", redact.ShellArguments("first", "--second"))
}
