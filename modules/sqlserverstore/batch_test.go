package sqlserverstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
	"github.com/jobmill/jobmill/modules/work"
)

func TestTextSurvivesPackingAndNeedsNoEscape(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", `"`, "'", `\`, "%", "%L0", "%27", "+", " ", "\n", "\x1b", "é", "😀", "\u2028", strings.Repeat("x", 1500)}
	for range 500 {
		var original strings.Builder
		for range 1 + random.IntN(30) {
			original.WriteString(pieces[random.IntN(len(pieces))])
		}
		var long longTexts
		sent := (&table{long: &long}).row().text(original.String()).String()
		require.NotContains(t, sent+long.String(), `\`)

		var rows [][]string
		require.NoError(t, json.Unmarshal([]byte(sent), &rows))
		stored := rows[0][0]
		if stored == "%L0" {
			stored = long[0]
		}
		var read text
		require.NoError(t, read.Scan(stored))
		require.Equal(t, original.String(), string(read))
	}
}

func TestTextIsDeclaredTheSameWhateverItsLength(t *testing.T) {
	for _, value := range []string{"", "short", strings.Repeat("x", 5000)} {
		assert.Equal(t, sql.Named("text", mssql.NVarCharMax(value)), arg("text", value))
	}
}

// A scripted server cannot run T-SQL, but it can fail as a real one does.
func TestFailuresAreRetriedOrReportedByTheirKind(t *testing.T) {
	var replies atomic.Pointer[[]sqltest.Reply]
	var inserts atomic.Int64
	server, err := sqltest.Start(sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
		if !strings.Contains(r.Text, "jobmill insert") {
			return sqltest.Reply{}
		}
		script := *replies.Load()
		return script[min(int(inserts.Add(1)), len(script))-1]
	}})
	require.NoError(t, err)
	defer server.Close()
	store, err := Open(t.Context(), server.ConnectionString(), Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(t, err)
	defer store.Close()

	failing := func(number int32) sqltest.Reply {
		return sqltest.Reply{Errors: []sqltest.Error{{Number: number, Message: "scripted"}}}
	}
	insert := func(script ...sqltest.Reply) (sends int64, _ error) {
		replies.Store(&script)
		inserts.Store(0)
		_, err := store.Insert(context.Background(), "", nil, [][]queue.NewJob{{{ID: queue.NewID(), Payload: []byte("1")}}})
		return inserts.Load(), err
	}
	for _, number := range []int32{1205, 40613, 40501, errDuplicateKey} {
		sends, err := insert(failing(number), sqltest.Reply{})
		require.NoError(t, err, number)
		assert.EqualValues(t, 2, sends, number)
	}
	_, err = insert(failing(1205))
	require.ErrorIs(t, err, queue.ErrNoReply)
	_, err = insert(failing(errLockRefused))
	require.ErrorIs(t, err, queue.ErrBusy)

	const noPermission = 229
	sends, err := insert(failing(noPermission))
	require.ErrorContains(t, err, "scripted")
	require.NotErrorIs(t, err, queue.ErrBusy)
	require.NotErrorIs(t, err, queue.ErrNoReply)
	assert.EqualValues(t, 1, sends)
}
