package sqlfactory

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(text string, secrets ...string) (*options, error) {
	v, err := readValues(context.Background(), text, func(_ context.Context, text string) (string, error) {
		return strings.NewReplacer(secrets...).Replace(text), nil
	})
	if err != nil {
		return nil, err
	}
	return readOptions(v)
}

func mustParse(t *testing.T, text string, secrets ...string) *options {
	o, err := parse(text, secrets...)
	require.NoError(t, err, text)
	return o
}

func TestDefaultsAreSqlClients(t *testing.T) {
	o := mustParse(t, "Server=db")
	assert.EqualValues(t, msdsn.EncryptionRequired, o.driver.Encryption)
	assert.False(t, o.driver.TLSConfig.InsecureSkipVerify)
	assert.EqualValues(t, tls.VersionTLS12, o.driver.TLSConfig.MinVersion)
	assert.Equal(t, []time.Duration{15 * time.Second, 30 * time.Second}, []time.Duration{
		o.connectTimeout, o.commandTimeout,
	})
	assert.Equal(t, 100, o.maxPool)
}

func TestSynonymsAndHarmlessKeys(t *testing.T) {
	o := mustParse(t, " data source = TCP:db, 99 ;\r\n INITIAL CATALOG=old;Initial Catalog=a b;uid=u;PWD= 'a;''b\" ' "+
		";;Timeout=7;Command Timeout=0;"+
		"Application Intent=readonly;Trust Server Certificate=yes;Persist Security Info=False;MultipleActiveResultSets=True;"+
		"Failover Partner=other,98;")
	d := o.driver
	assert.Equal(t, []any{"db", uint64(99), "a b", "u", `a;'b" `, true, true, "other", uint64(98)},
		[]any{
			d.Host, d.Port, d.Database, d.User, d.Password, d.ReadOnlyIntent, d.TLSConfig.InsecureSkipVerify,
			o.partner.Host, o.partner.Port,
		})
	assert.Equal(t, 7*time.Second, o.connectTimeout)
	assert.Zero(t, d.ConnTimeout, "the driver would apply it to every read")
	assert.Equal(t, forever, o.commandTimeout)
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]address{
		`Server=db\SQLEXPRESS`: {"db", "SQLEXPRESS", 0}, `Server=.\A,5`: {"localhost", "A", 5},
		"Addr=(local)":   {"localhost", "", 0},
		"Server=[::1],5": {"::1", "", 5}, "Server=::1": {"::1", "", 0}, "sqlserver://u:p@db:5/A?database=d": {"db", "A", 5},
	} {
		d := mustParse(t, text).driver
		assert.Equal(t, want, address{d.Host, d.Instance, int(d.Port)}, text)
	}
}

func TestThePartnerHasItsOwnAddressAndCertificateName(t *testing.T) {
	o := mustParse(t, `Server=one\A,5;Server SPN=first;Failover Partner=two\B;Failover Partner SPN=second`)
	for want, d := range map[address]*msdsn.Config{{"one", "A", 5}: &o.driver, {"two", "B", 0}: o.partner} {
		assert.Equal(t, want, address{d.Host, d.Instance, int(d.Port)})
		assert.Equal(t, want.host, d.TLSConfig.ServerName)
		assert.Empty(t, d.FailOverPartner, "the driver would try it under the primary's name")
	}
	assert.Equal(t, []string{"first", "second"}, []string{o.driver.ServerSPN, o.partner.ServerSPN})
}

func TestEncryption(t *testing.T) {
	for keys, want := range map[string][]any{
		"Encrypt=Optional":                                {msdsn.EncryptionOff, false},
		"Encrypt=No;TrustServerCertificate=True":          {msdsn.EncryptionOff, true},
		"Encrypt=False;Server=app.database.windows.net":   {msdsn.EncryptionRequired, false},
		"Encrypt=strict;TrustServerCertificate=True":      {msdsn.EncryptionStrict, false},
		"Encrypt=False;Authentication=ActiveDirectoryMSI": {msdsn.EncryptionRequired, false},
	} {
		d := mustParse(t, "Server=db;"+keys).driver
		assert.Equal(t, want, []any{int(d.Encryption), d.TLSConfig.InsecureSkipVerify}, keys)
	}
}

func TestAnyPasswordArrivesIntact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []string{";", "'", `"`, "=", "$$", "$$p$$", " ", "é", "Encrypt=False", "%", "\n", "@"}
	for range 500 {
		var password string
		for range random.IntN(6) {
			password += alphabet[random.IntN(len(alphabet))]
		}
		quoted := `Server=db;Password="` + strings.ReplaceAll(password, `"`, `""`) + `"`
		for _, text := range []string{
			"Server=db;Password=$$p$$", "Password='$$p$$';Server=db", "sqlserver://u:$$p$$@db", "$$all$$", "App=a;$$all$$",
		} {
			d := mustParse(t, text, "$$p$$", password, "$$all$$", quoted).driver
			require.Equal(t, password, d.Password, text)
			require.EqualValues(t, msdsn.EncryptionRequired, d.Encryption)
		}
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "empty",
		"Server=db;Encrypted=True":         `"Encrypted" is unknown`,
		"Server=db;Password=a;hunter2":     "part 3 is not Key=Value",
		"Server=db;Password=a;hunter2=b":   "part 3 is unknown",
		"Server=db;Password='hunter2":      "part 2 has no key, or a quote",
		"Server=db;Password='a'hunter2":    "part 2 has no key, or a quote",
		"Server=db;Encrypt=hunter2":        "Encrypt must be one of",
		"Server=db;Max Pool Size=0":        "Max Pool Size must be",
		"Server=db;Min Pool Size=101":      "from 0 to 100",
		"Server=db,hunter2":                "the port in Server",
		"Server=db:1433":                   "host,port",
		"Database=d":                       "Server must be",
		`Server=(localdb)\a`:               "only TCP",
		"Server=db;AadCertificate=hunter2": "needs all of",
		"Server=db;AttachDbFilename=a":     "not supported",
		"sqlserver://u:hunter2%@db":        "percent-encode",
		"sqlserver://u:1/hunter2@db":       "percent-encode",
		"Server=db;Authentication=Active Directory Interactive": "Active Directory Default",
	} {
		_, err := parse(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestScope(t *testing.T) {
	assert.Equal(t, "https://database.chinacloudapi.cn/.default", scope("a.Database.ChinaCloudApi.cn"))
}
