package sqlretry

import (
	"database/sql"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jmoiron/sqlx/reflectx"
	mssql "github.com/microsoft/go-mssqldb"
)

var fieldMapper = sync.OnceValue(func() *reflectx.Mapper {
	return reflectx.NewMapperTagFunc("db", strings.ToLower, strings.ToLower)
})

// Scan returns the rest of the current result set, as [Query] does. It is for batches with several
// result sets, inside [DB.Do]: move on with rows.NextResultSet, and finish with [Drain].
func Scan[T any](rows *sql.Rows) ([]T, error) { return scanRows[T](rows, math.MaxInt, false) }

func scanRows[T any](rows *sql.Rows, limit int, scalar bool) ([]T, error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	var row, zero T
	targets, err := bind(reflect.ValueOf(&row).Elem(), columns, scalar)
	if err != nil {
		return nil, err
	}
	shared := holdsPointers(reflect.TypeFor[T]())
	var items []T
	for len(items) < limit && rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, explainNull(rows, columns, targets, err)
		}
		items, row = append(items, row), zero
		if shared {
			targets, _ = bind(reflect.ValueOf(&row).Elem(), columns, scalar) // It passed above.
		}
	}
	return items, rows.Err()
}

// explainNull returns an error that says what to do, if the current row failed to scan because of a NULL.
func explainNull(rows *sql.Rows, columns []*sql.ColumnType, targets []any, cause error) error {
	values := make([]any, len(columns))
	probes := make([]any, len(columns))
	for i := range probes {
		probes[i] = &values[i]
	}
	if rows.Scan(probes...) != nil {
		return cause
	}
	for i, column := range columns {
		target := reflect.TypeOf(targets[i])
		if _, scans := targets[i].(sql.Scanner); scans || values[i] != nil {
			continue
		}
		probes[i] = targets[i]
		if rows.Scan(probes...) != nil {
			return fmt.Errorf("sqlretry: column %d, %q, is NULL, which a Go %v cannot hold; "+
				"use %v or sql.Null[%[3]v], or COALESCE in the query",
				i+1, column.Name(), target.Elem(), target)
		}
	}
	return cause
}

// bind returns the place in row for each column.
func bind(row reflect.Value, columns []*sql.ColumnType, scalar bool) ([]any, error) {
	targets := make([]any, len(columns))
	if scalar || !isRecord(row.Type()) {
		if !scalar && len(columns) > 1 {
			return nil, fmt.Errorf("sqlretry: %d columns do not fit a %v; select one, or scan into a struct",
				len(columns), row.Type())
		}
		for i, column := range columns {
			targets[i] = new(any)
			if i == 0 {
				targets[i] = target(row, column)
			}
		}
		return targets, nil
	}
	if row.Kind() == reflect.Pointer {
		row.Set(reflect.New(row.Type().Elem()))
		row = row.Elem()
	}
	fields := fieldMapper().TypeMap(row.Type())
	used := make([]*reflectx.FieldInfo, len(columns))
	for i, column := range columns {
		field := fields.Names[strings.ToLower(column.Name())]
		if field == nil {
			return nil, fmt.Errorf("sqlretry: %v has no field for column %d, %q; add one, or rename the column with AS",
				row.Type(), i+1, column.Name())
		}
		if slices.Contains(used, field) {
			return nil, fmt.Errorf("sqlretry: two columns are named %q; rename one with AS", column.Name())
		}
		used[i] = field
		parent := reflect.Indirect(reflectx.FieldByIndexes(row, field.Index[:len(field.Index)-1]))
		targets[i] = target(parent.Field(field.Index[len(field.Index)-1]), column)
	}
	return targets, nil
}

// isRecord reports whether t takes a column per field, as opposed to being one value.
func isRecord(t reflect.Type) bool {
	t = reflectx.Deref(t)
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]() &&
		!reflect.PointerTo(t).Implements(reflect.TypeFor[sql.Scanner]())
}

// holdsPointers reports whether copies of a t would share the structs that columns are scanned into.
func holdsPointers(t reflect.Type) bool {
	return isRecord(t) && (t.Kind() == reflect.Pointer ||
		slices.ContainsFunc(fieldMapper().TypeMap(t).Index, func(field *reflectx.FieldInfo) bool {
			return field.Field.Type.Kind() == reflect.Pointer && isRecord(field.Field.Type)
		}))
}

func target(field reflect.Value, column *sql.ColumnType) any {
	if column.DatabaseTypeName() == "UNIQUEIDENTIFIER" {
		return guidTarget{field}
	}
	return guardScanner(field.Addr().Interface())
}

// guidTarget hands a uniqueidentifier over as text. The driver's 16 bytes are partly reversed:
// they would make a string garbage, and a UUID type silently wrong.
type guidTarget struct{ field reflect.Value }

func (g guidTarget) Scan(value any) error {
	field := g.field
	if value != nil {
		var id mssql.UniqueIdentifier
		if err := id.Scan(value); err != nil {
			return err
		}
		value = id.String()
		if field.Kind() == reflect.Pointer {
			field.Set(reflect.New(field.Type().Elem()))
			field = field.Elem()
		}
	} else if field.Kind() == reflect.Pointer || field.Kind() == reflect.Interface {
		return nil
	}
	if scanner, ok := guardScanner(field.Addr().Interface()).(sql.Scanner); ok {
		return scanner.Scan(value)
	}
	if value == nil || field.Kind() != reflect.String && field.Kind() != reflect.Interface {
		return fmt.Errorf("a %v cannot hold this uniqueidentifier; use a string or a UUID type, "+
			"or a pointer to one for NULL", field.Type())
	}
	field.Set(reflect.ValueOf(value).Convert(field.Type()))
	return nil
}
