package sqlfactory

import (
	"context"

	"github.com/jobmill/jobmill/modules/secretinject"
)

// Check reports what is wrong with a connection string, without resolving a secret or connecting.
// Where a placeholder stands for more than a name or a password, only the syntax and the keys are checked.
func Check(connectionString string) error {
	const unknown = ";" // It is both a value and a list of no pairs.
	placeholders := 0
	v, err := readValues(context.Background(), connectionString, func(_ context.Context, text string) (string, error) {
		if !secretinject.HasPlaceholder(text) {
			return text, nil
		}
		placeholders++
		return unknown, nil
	})
	for _, free := range []key{keyUser, keyPassword, keyDatabase, keyAadTenant, keyAadClient, keyAadCertificate} {
		if v[free] == unknown {
			placeholders--
		}
	}
	if err == nil && placeholders <= 0 {
		_, err = readOptions(v)
	}
	return err
}
