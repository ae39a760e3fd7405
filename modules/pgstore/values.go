package pgstore

import (
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// array shows pgx one field of each row as an array, without a copy of them all.
type array[Row, Value any] struct {
	rows  []Row
	field func(*Row) Value
}

func (a *array[Row, Value]) Dimensions() []pgtype.ArrayDimension {
	return []pgtype.ArrayDimension{{Length: int32(len(a.rows)), LowerBound: 1}}
}

func (a *array[Row, Value]) Index(i int) any { return a.field(&a.rows[i]) }

func (a *array[Row, Value]) IndexType() any {
	var zero Value
	return zero
}

// slice returns the array in a form that pgx can send without asking the server for its type.
func (a *array[Row, Value]) slice() any {
	values := make([]Value, len(a.rows))
	for i := range a.rows {
		values[i] = a.field(&a.rows[i])
	}
	documents, areDocuments := any(values).([][]byte)
	if !areDocuments {
		return values
	}
	texts := make([]string, len(documents))
	for i := range documents {
		texts[i] = string(documents[i])
	}
	return texts
}

// forAnyMode readies statements for a connection of the program's, which may be in any of pgx's query modes.
func forAnyMode(statements []statement) []statement {
	for _, one := range statements {
		for i, arg := range one.args {
			if column, isColumn := arg.(interface{ slice() any }); isColumn {
				one.args[i] = column.slice()
			}
		}
	}
	return statements
}

// column returns one field of each row, as the array that a statement takes. With no rows it is NULL.
func column[Row, Value any](rows []Row, field func(*Row) Value) any {
	if len(rows) == 0 {
		return nil
	}
	return &array[Row, Value]{rows, field}
}

// shortColumn is [column], but has only one value if all rows agree. A statement reads it with the function nth.
func shortColumn[Row any, Value comparable](rows []Row, field func(*Row) Value) any {
	if len(rows) == 0 {
		return nil
	}
	first := field(&rows[0])
	for i := 1; i < len(rows); i++ {
		if field(&rows[i]) != first {
			return column(rows, field)
		}
	}
	return column(rows[:1], field)
}

// documentColumn is [column] for JSON, where the empty text stands for none.
func documentColumn[Row any](rows []Row, field func(*Row) []byte) any {
	return column(rows, func(row *Row) []byte {
		if data := field(row); data != nil {
			return data
		}
		return []byte{}
	})
}

func uuidOf[ID ~[16]byte](id ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

// The types below scan a column into a field of package driver, from pgx as well as from database/sql.
// NULL gives the zero value.

type integer[T ~int | ~int64 | ~uint8] struct{ field *T }

func number[T ~int | ~int64 | ~uint8](field *T) *integer[T] { return &integer[T]{field} }

func (i *integer[T]) ScanInt64(value pgtype.Int8) error {
	*i.field = T(value.Int64)
	return nil
}

func (i *integer[T]) Scan(value any) error {
	var scanned sql.NullInt64
	err := scanned.Scan(value)
	*i.field = T(scanned.Int64)
	return err
}

type uuid [16]byte

func (u *uuid) ScanUUID(value pgtype.UUID) error {
	*u = value.Bytes
	return nil
}

func (u *uuid) Scan(value any) error {
	var scanned pgtype.UUID
	err := scanned.Scan(value)
	*u = scanned.Bytes
	return err
}

// text keeps its string while the next row has the same, as most do.
type text string

func (t *text) ScanBytes(value []byte) error {
	if string(value) != string(*t) {
		*t = text(value)
	}
	return nil
}

func (t *text) Scan(value any) error {
	var scanned sql.NullString
	err := scanned.Scan(value)
	*t = text(scanned.String)
	return err
}

// document is JSON. The empty text stands for none.
type document []byte

func (d *document) ScanBytes(value []byte) error {
	*d = append(document(nil), value...)
	return nil
}

func (d *document) Scan(value any) error {
	switch value := value.(type) {
	case string:
		return d.ScanBytes([]byte(value))
	case nil:
		return d.ScanBytes(nil)
	}
	return fmt.Errorf("a %T is not text; open the pool with pgx's stdlib", value)
}

// jobFields returns the targets for jobColumns, followed by those for the meta and the payload.
func jobFields(job *driver.Job) []any {
	return []any{
		(*uuid)(&job.ID), number(&job.Version), number(&job.State), number(&job.At), number(&job.EnteredAt), number(&job.Ticket),
		number(&job.Attempt), number(&job.Crashes), number(&job.Errors), number(&job.Worker), number(&job.StartedAt),
		number(&job.Deadline), number(&job.Failure), number(&job.Flags), (*document)(&job.Links),
		(*text)(&job.Queue), (*text)(&job.Kind), number(&job.Priority), number(&job.MaxAttempts),
		(*text)(&job.UniqueKey), (*text)(&job.LimitKey), number(&job.CreatedAt), (*document)(&job.Meta), (*document)(&job.Payload),
	}
}
