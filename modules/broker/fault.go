package broker

import (
	"strings"
)

// The SDKs' errors do not unwrap, so the broker's condition is known only by its text.

// lastingFaults are the failures that waiting does not cure, each with the way out.
var lastingFaults = []struct {
	signs  []string
	advice string
}{
	{refusalSigns, "check the key, or give the identity a role that may do this"},
	{absenceSigns, "check the name, or create it"},
	{[]string{"com.microsoft:entity-disabled"}, "enable the entity"},
	{[]string{notAllowed}, "check that Sessions, and each message's keys, suit the entity"},
}

var refusalSigns = []string{
	"(unauthorized)", "amqp:unauthorized-access", "status code 401", // These come from a broker.
	"RESPONSE 401", "RESPONSE 403", "InvalidAuthenticationInfo", // These come from storage.
	"AADSTS", // These come from Microsoft Entra.
}

var absenceSigns = []string{"amqp:not-found", "(notfound)", "status code 404", "does not exist", "argument-out-of-range"}

const notAllowed = "amqp:not-allowed"

func mentions(err error, signs ...string) bool {
	text := err.Error()
	for _, sign := range signs {
		if strings.Contains(text, sign) {
			return true
		}
	}
	return false
}

// isRefusal reports whether a service turned down the key or the identity.
func isRefusal(err error) bool { return err != nil && mentions(err, refusalSigns...) }

// adviceFor returns the way out of a lasting fault, or "" if err may pass by itself.
func adviceFor(err error) string {
	for _, fault := range lastingFaults {
		if mentions(err, fault.signs...) {
			return fault.advice
		}
	}
	return ""
}
