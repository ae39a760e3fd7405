package sqlfactory_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlfactory"
)

func TestCheckJudgesWhatItCanWithoutSecrets(t *testing.T) {
	for _, usable := range []string{
		"Server=db", "$$whole$$", "Server=$$host$$", "$$server$$;Password=$$pw$$", "Server=db;Timeout=$$seconds$$",
	} {
		require.NoError(t, sqlfactory.Check(usable), usable)
	}
	for text, want := range map[string]string{
		"Sever=$$host$$": `"Sever" is unknown`,
		"Database=shop":  "Server must be",
		"Server=db;Password=$$pw$$;Encrypt=sortof": "Encrypt must be",
	} {
		require.ErrorContains(t, sqlfactory.Check(text), want)
	}
}
