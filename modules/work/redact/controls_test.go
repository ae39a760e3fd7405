package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/work/redact"
)

func TestControlsAreSpelledOut(t *testing.T) {
	assert.Equal(t, `\x1b[2J\r\u009b\u202e\u2028é`+"\n", redact.SpellOut("\x1b[2J\r\u009b\u202e\u2028é\n", "\n"))

	const line = "{\"text\":\"\x7f\u009b\u202eé\"}\n"
	assert.Contains(t, redact.SpellOutInJSON(line), `"\u007f\u009b\u202eé"}`+"\n")
	assert.JSONEq(t, line, redact.SpellOutInJSON(line))
}
