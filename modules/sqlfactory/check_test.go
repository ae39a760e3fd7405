package sqlfactory_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/sqlfactory"
)

func TestCheckJudgesWhatItCanWithoutSecrets(t *testing.T) {
	for _, usable := range []string{"Server=db", "$$whole$$", "Server=$$host$$", "$$server$$;Password=$$pw$$", "Server=db;Timeout=$$seconds$$"} {
		assert.NoError(t, sqlfactory.Check(usable), usable)
	}
	for text, want := range map[string]string{
		"Sever=$$host$$":                           `"Sever" is unknown`,
		"Database=shop":                            "Server must be",
		"Server=db;Password=$$pw$$;Encrypt=sortof": "Encrypt must be",
	} {
		assert.ErrorContains(t, sqlfactory.Check(text), want)
	}
}
