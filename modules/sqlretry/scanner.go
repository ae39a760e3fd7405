package sqlretry

import (
	"database/sql"
	"reflect"
	"strings"

	"github.com/jobmill/jobmill/modules/work"
)

// guardScanner protects a destination that has a Scan method. If that panicked, database/sql would keep the
// rows locked, and closing them would never return.
func guardScanner(destination any) any {
	t := reflect.TypeOf(destination)
	for t.Elem().Kind() == reflect.Pointer {
		t = t.Elem()
	}
	// sql.NullString and its like run no code of the caller, but the generic sql.Null may.
	standard := t.Elem().PkgPath() == "database/sql" && !strings.Contains(t.Elem().Name(), "[")
	if standard || !t.Implements(reflect.TypeFor[sql.Scanner]()) {
		return destination
	}
	return guardedScanner{reflect.ValueOf(destination)}
}

// guardedScanner holds a pointer to a [sql.Scanner], or to a pointer to one, which is nil for NULL.
type guardedScanner struct{ pointer reflect.Value }

func (s guardedScanner) Scan(value any) error {
	pointer := s.pointer
	for pointer.Elem().Kind() == reflect.Pointer {
		pointer = pointer.Elem()
		if value == nil {
			pointer.SetZero()
			return nil
		}
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return work.Isolate(func() error { return pointer.Interface().(sql.Scanner).Scan(value) })
}
