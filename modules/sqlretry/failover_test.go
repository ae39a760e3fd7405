package sqlretry_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func TestAWriteLeavesTheFormerPrimary(t *testing.T) {
	const stale = 2 * sqlretry.DefaultMaxAttempts
	for _, number := range []int32{976, 978, 983, 3906} {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			db, server := start(t, sqltest.Script{Request: func(r sqltest.Request) sqltest.Reply {
				if r.Text == update && r.Connection <= stale {
					return sqltest.Fail(number)
				}
				return sqltest.Reply{}
			}}, quick())
			db.SQL().SetMaxIdleConns(stale)
			var conns []*sql.Conn
			for range stale {
				conn, err := db.SQL().Conn(t.Context())
				require.NoError(t, err)
				conns = append(conns, conn)
			}
			for _, conn := range conns {
				require.NoError(t, conn.Close())
			}

			require.NoError(t, db.Do(t.Context(), sqlretry.Write, autocommit))
			assert.Equal(t, []string{update, update}, server.Texts())
		})
	}
}
