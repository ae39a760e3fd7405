package sqlfactory

import (
	"strings"
	"sync"
)

// key is a connection string's key, in the spelling that errors use.
type key string

const (
	keyServer            key = "Server"
	keyDatabase          key = "Database"
	keyUser              key = "User ID"
	keyPassword          key = "Password"
	keyAuthentication    key = "Authentication"
	keyIntegrated        key = "Integrated Security"
	keyEncrypt           key = "Encrypt"
	keyTrust             key = "TrustServerCertificate"
	keyCertificateHost   key = "HostNameInCertificate"
	keyServerCertificate key = "ServerCertificate"
	keyConnectTimeout    key = "Connect Timeout"
	keyCommandTimeout    key = "Command Timeout"
	keyPooling           key = "Pooling"
	keyMaxPool           key = "Max Pool Size"
	keyMinPool           key = "Min Pool Size"
	keyLifetime          key = "Connection Lifetime"
	keyApplication       key = "Application Name"
	keyWorkstation       key = "Workstation ID"
	keyIntent            key = "ApplicationIntent"
	keyMultiSubnet       key = "MultiSubnetFailover"
	keyPartner           key = "Failover Partner"
	keyPartnerSPN        key = "Failover Partner SPN"
	keyServerSPN         key = "Server SPN"
	keyPacketSize        key = "Packet Size"
	keyLanguage          key = "Current Language"
	keyColumnEncryption  key = "Column Encryption Setting"
	keyAttachFile        key = "AttachDbFilename"
	keyUserInstance      key = "User Instance"
	keyAadTenant         key = "AadTenant"
	keyAadClient         key = "AadClientId"
	keyAadCertificate    key = "AadCertificate"
	keyAadSendX5c        key = "AadSendX5c"
	keyHarmless          key = "-" // These keys of SqlClient tune what this driver does not have.
)

// knownKeys maps every spelling, folded, to its key.
var knownKeys = sync.OnceValue(func() map[string]key {
	known := map[string]key{}
	for k, synonyms := range map[key][]string{
		keyServer: {"Data Source", "Address", "Addr", "Network Address"}, keyDatabase: {"Initial Catalog"},
		keyUser: {"UID", "User"}, keyPassword: {"PWD"}, keyAuthentication: nil, keyIntegrated: {"Trusted_Connection"},
		keyEncrypt: nil, keyTrust: nil, keyCertificateHost: nil, keyServerCertificate: nil,
		keyConnectTimeout: {"Connection Timeout", "Timeout"}, keyCommandTimeout: nil,
		keyPooling: nil, keyMaxPool: nil, keyMinPool: nil, keyLifetime: {"Load Balance Timeout"},
		keyApplication: {"App", "App Name"}, keyWorkstation: {"WSID"}, keyIntent: nil, keyMultiSubnet: nil,
		keyPartner: nil, keyPartnerSPN: nil, keyServerSPN: nil, keyPacketSize: nil, keyLanguage: {"Language"},
		keyColumnEncryption: nil, keyAttachFile: {"Initial File Name", "Extended Properties"}, keyUserInstance: nil,
		keyAadTenant: nil, keyAadClient: nil, keyAadCertificate: nil, keyAadSendX5c: nil,
		keyHarmless: {
			"Persist Security Info", "MultipleActiveResultSets", "ConnectRetryCount", "ConnectRetryInterval", "Enlist",
			"PoolBlockingPeriod", "IPAddressPreference", "TransparentNetworkIPResolution", "Type System Version",
			"Transaction Binding", "Replication", "Asynchronous Processing", "Async", "Connection Reset",
			"Network Library", "Network", "Net", "Context Connection", "Attestation Protocol", "Enclave Attestation Url",
		},
	} {
		for _, name := range append(synonyms, string(k)) {
			known[fold(name)] = k
		}
	}
	delete(known, string(keyHarmless))
	return known
})

// fold drops case and spaces, since SqlClient takes most of its words both with and without them.
func fold(word string) string { return strings.ToLower(strings.Join(strings.Fields(word), "")) }
