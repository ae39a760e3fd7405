package sqlfactory_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func TestEncryptFalseChecksTheCertificateOfAServerThatForcesEncryption(t *testing.T) {
	server := serve(t, sqltest.Script{Certificates: selfSigned(), ForceEncryption: true})
	for _, keys := range []string{"", ";TrustServerCertificate=False"} {
		err := open(t, server.ConnectionString()+keys, sqlfactory.Config{}).Probe(t.Context())
		require.ErrorContains(t, err, "add TrustServerCertificate=True")
	}
	assert.Empty(t, server.Logins(), "no password reaches a server that is not trusted")

	require.NoError(t, open(t, server.ConnectionString()+";TrustServerCertificate=True", sqlfactory.Config{}).Probe(t.Context()))
	assert.True(t, server.Logins()[0].Encrypted)
}

func TestThePartnerIsTriedWhenThePrimaryIsSilent(t *testing.T) {
	primary := serve(t, sqltest.Script{Login: func(sqltest.Login) sqltest.Reply { return sqltest.Reply{Hang: true} }})
	var down atomic.Bool
	partner := serve(t, sqltest.Script{Login: func(sqltest.Login) sqltest.Reply {
		if down.Load() {
			return sqltest.Fail(4060)
		}
		return sqltest.Reply{}
	}})
	pool := open(t, primary.ConnectionString()+";Connect Timeout=2;Pooling=False;Failover Partner="+partner.Address(),
		sqlfactory.Config{})
	for range 3 {
		require.NoError(t, pool.SQL().PingContext(t.Context()))
	}
	assert.Len(t, primary.Logins(), 1, "later logins start with the server that answered")
	assert.Len(t, partner.Logins(), 3)

	down.Store(true)
	err := pool.SQL().PingContext(t.Context())
	require.ErrorContains(t, err, "scripted error 4060")
	require.ErrorContains(t, err, "no login within 1s")
}

func TestAReserveStandsApartAndHonoursTheLifetime(t *testing.T) {
	server := serve(t, sqltest.Script{})
	pool := open(t, server.ConnectionString()+";Max Pool Size=1;Connection Lifetime=1", sqlfactory.Config{}).SQL()
	only, err := pool.Conn(t.Context())
	require.NoError(t, err)
	defer only.Close()

	reserve := sqlfactory.Reserve(pool, 3)
	defer reserve.Close()
	require.Eventually(t, func() bool {
		return reserve.PingContext(t.Context()) == nil && reserve.Stats().MaxLifetimeClosed > 0
	}, time.Minute, 50*time.Millisecond)
	assert.Equal(t, 3, reserve.Stats().MaxOpenConnections)
	assert.Equal(t, 1, pool.Stats().MaxOpenConnections)
}
