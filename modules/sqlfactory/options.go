package sqlfactory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// forever stands for a timeout of 0, which in a connection string means none.
const forever = math.MaxInt32 * time.Second

const defaultMaxPool = 100

// options is what a connection string asks for.
type options struct {
	values                                   values
	driver                                   msdsn.Config
	partner                                  *msdsn.Config // Nil without a Failover Partner.
	trustsAnyCertificate                     bool
	identity                                 Identity
	connectTimeout, commandTimeout, lifetime time.Duration
	maxPool, minPool                         int
	pooling                                  bool
}

// reader reads typed values and collects what is wrong with them, without repeating any.
type reader struct {
	values   values
	problems []error
}

func (r *reader) fail(format string, args ...any) {
	r.problems = append(r.problems, fmt.Errorf(format, args...))
}

// choice returns the one of choices that k's value is. The first is the default.
func (r *reader) choice(k key, choices ...string) string {
	value := fold(cmp.Or(r.values[k], choices[0]))
	at := slices.IndexFunc(choices, func(choice string) bool { return fold(choice) == value })
	if at < 0 {
		r.fail("%s must be one of %s", k, strings.Join(choices, ", "))
	}
	return choices[max(at, 0)]
}

func (r *reader) flag(k key, absent bool) bool {
	if r.values[k] == "" {
		return absent
	}
	word := r.choice(k, "False", "True", "No", "Yes")
	return word == "True" || word == "Yes"
}

func (r *reader) number(k key, absent, least, most int) int {
	if r.values[k] == "" {
		return absent
	}
	n, err := strconv.Atoi(strings.TrimSpace(r.values[k]))
	if err != nil || n < least || n > most {
		r.fail("%s must be a whole number from %d to %d", k, least, most)
	}
	return n
}

func (r *reader) seconds(k key, absent int) time.Duration {
	return time.Duration(r.number(k, absent, 0, math.MaxInt32)) * time.Second
}

// These are SqlClient's defaults and bounds.
const (
	defaultConnectSeconds, defaultCommandSeconds = 15, 30
	defaultPacket, smallestPacket, largestPacket = 8000, 512, 32768
)

// readOptions gives v the meaning that it has for SqlClient.
func readOptions(v values) (*options, error) {
	r := &reader{values: v}
	o := &options{
		values:         v,
		connectTimeout: cmp.Or(r.seconds(keyConnectTimeout, defaultConnectSeconds), forever),
		commandTimeout: cmp.Or(r.seconds(keyCommandTimeout, defaultCommandSeconds), forever),
		lifetime:       r.seconds(keyLifetime, 0),
		pooling:        r.flag(keyPooling, true),
		maxPool:        r.number(keyMaxPool, defaultMaxPool, 1, math.MaxInt32),
		identity:       r.identity(),
	}
	o.minPool = r.number(keyMinPool, 0, 0, max(o.maxPool, 1))
	if r.choice(keyColumnEncryption, "Disabled", "Enabled") == "Enabled" || r.flag(keyUserInstance, false) ||
		v[keyAttachFile] != "" {
		r.fail("%s, %s and %s are not supported; remove them", keyColumnEncryption, keyUserInstance, keyAttachFile)
	}

	// The driver gets no "connection timeout", which it would apply to every read.
	params := url.Values{}
	for name, value := range map[string]string{
		msdsn.Database: v[keyDatabase], msdsn.AppName: cmp.Or(v[keyApplication], "jobmill"),
		msdsn.WorkstationID:         v[keyWorkstation],
		msdsn.HostNameInCertificate: v[keyCertificateHost], msdsn.ServerCertificate: v[keyServerCertificate],
		msdsn.PacketSize:          strconv.Itoa(r.number(keyPacketSize, defaultPacket, smallestPacket, largestPacket)),
		msdsn.MultiSubnetFailover: strconv.FormatBool(r.flag(keyMultiSubnet, false)),
		msdsn.Protocol:            "tcp", msdsn.TLSMin: "1.2",
	} {
		if value != "" {
			params.Set(name, value)
		}
	}
	o.trustsAnyCertificate = r.flag(keyTrust, false)
	encrypt := r.choice(keyEncrypt, "True", "False", "Strict", "Mandatory", "Optional", "Yes", "No")
	server := r.address(keyServer)
	var partner address
	if v[keyPartner] != "" {
		partner = r.address(keyPartner)
	}
	readOnly := r.choice(keyIntent, "ReadWrite", "ReadOnly") == "ReadOnly"
	integrated := strings.EqualFold(v[keyIntegrated], "sspi") || r.flag(keyIntegrated, false)
	if integrated && runtime.GOOS != "windows" {
		r.fail("%s works only on Windows; use %s and %s, or %s", keyIntegrated, keyUser, keyPassword, keyAuthentication)
	}
	if err := errors.Join(r.problems...); err != nil {
		return nil, err
	}

	configure := func(server address, spn string) (msdsn.Config, error) {
		config, err := o.driverConfig(params, server, encrypt)
		config.ServerSPN, config.ReadOnlyIntent, config.DialTimeout = spn, readOnly, -1
		if !integrated && o.identity.Method == NoToken {
			config.User, config.Password = v[keyUser], v[keyPassword]
		}
		return config, err
	}
	var err error
	o.driver, err = configure(server, v[keyServerSPN])
	if err == nil && partner.host != "" {
		o.partner = new(msdsn.Config)
		*o.partner, err = configure(partner, v[keyPartnerSPN])
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// driverConfig returns what the driver needs to reach one server, and to check that server's certificate.
func (o *options) driverConfig(shared url.Values, server address, encrypt string) (msdsn.Config, error) {
	params := maps.Clone(shared)
	if server.port != 0 {
		params.Set(msdsn.Port, strconv.Itoa(server.port))
	}
	// Azure SQL always forces encryption, and a token is worth more than a login-only encryption protects.
	optional := encrypt == "False" || encrypt == "No" || encrypt == "Optional"
	if optional && (o.identity.Method != NoToken || isAzureSQL(server.host)) {
		encrypt = "True"
	}
	params.Set(msdsn.Encrypt, encrypt)
	params.Set(msdsn.TrustServerCertificate, strconv.FormatBool(o.trustsAnyCertificate))
	if params.Has(msdsn.ServerCertificate) {
		params.Del(msdsn.HostNameInCertificate) // An exact match leaves no name to check.
	}
	dsn := url.URL{
		Scheme: "sqlserver", Host: net.JoinHostPort(server.host, ""), Path: server.instance, RawQuery: params.Encode(),
	}
	return msdsn.Parse(dsn.String())
}

func isAzureSQL(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	domains := []string{".database.windows.net", ".database.chinacloudapi.cn", ".database.usgovcloudapi.net"}
	return slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix(host, domain) })
}

type address struct {
	host, instance string
	port           int
}

// address reads [tcp:]host[\instance][,port].
func (r *reader) address(k key) (a address) {
	text := strings.TrimSpace(r.values[k])
	if protocol, rest, ok := strings.Cut(text, ":"); ok && strings.EqualFold(protocol, "tcp") {
		text = rest
	}
	text, port, hasPort := strings.Cut(text, ",")
	a.host, a.instance, _ = strings.Cut(text, `\`)
	a.host, a.instance = strings.Trim(a.host, " []"), strings.TrimSpace(a.instance)
	if hasPort {
		var err error
		a.port, err = strconv.Atoi(strings.TrimSpace(port))
		if err != nil || a.port < 1 || a.port > math.MaxUint16 {
			r.fail("the port in %s must be a number from 1 to 65535", k)
		}
	}
	switch lower := strings.ToLower(a.host); {
	case lower == "." || lower == "(local)":
		a.host = "localhost"
	case lower == "(localdb)" || strings.HasPrefix(lower, "np:") || strings.HasPrefix(lower, "lpc:"):
		r.fail("%s names LocalDB, a pipe or shared memory, and only TCP is supported; use host,port", k)
	case lower == "" || strings.ContainsAny(lower, ` #{}/?@%"<>|^`) ||
		strings.Contains(lower, ":") && net.ParseIP(lower) == nil:
		r.fail(`%s must be host, host,port or host\instance`, k)
	}
	return a
}
