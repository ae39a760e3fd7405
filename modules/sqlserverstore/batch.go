package sqlserverstore

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/jobmill/jobmill/modules/queue"
)

//go:embed tsql
var sources embed.FS

// batches renders the T-SQL of one schema. Each store call is one batch, put together from the
// templates in tsql/, so that logic which several calls share is written once.
type batches struct {
	templates *template.Template
	macros    *strings.Replacer
	rendered  sync.Map
}

func newBatches(schema string) (*batches, error) {
	if !regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,49}$`).MatchString(schema) {
		return nil, fmt.Errorf("sqlserverstore: the schema %.80q must be 1 to 50 ASCII letters, digits or underscores, and not start with a digit", schema)
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"lock": waitForLock, "tryLock": tryLock, "columns": jsonColumns,
		"takeBy": func(index string) string { return "WITH (UPDLOCK, READPAST, ROWLOCK, FORCESEEK, INDEX(" + index + "))" },
		"list":   func(items ...string) []string { return items },
		"counts": func() []string {
			return []string{"waiting", "scheduled", "ready", "running", "succeeded", "failed", "cancelled", "expired", "handlers"}
		},
		"maxLogLines":    func() int { return queue.MaxLogLines },
		"maxChildLinks":  func() int { return queue.MaxChildLinks },
		"suspectCrashes": func() int { return queue.SuspectCrashes },
		"historyKept":    queue.HistoryKept.Microseconds,
	}).ParseFS(sources, "tsql/*.sql")
	const binary = "Latin1_General_100_BIN2"
	return &batches{templates: templates, macros: strings.NewReplacer(
		"$schemaName", schema,
		"$schema", "["+schema+"]",
		"$binary", binary,
		"$id", "char(36) COLLATE "+binary,
		"$name", "varchar(160) COLLATE "+binary,
		"$hash", "varchar(32) COLLATE "+binary,
		"$text", "nvarchar(max)",
		"$rows", "ALLOW_PAGE_LOCKS = OFF", // READPAST skips row locks only.
		"$now", "(DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), SYSUTCDATETIME()) + @skew)",
		"$never", "CAST(9223372036854775807 AS bigint)",
		// A plan made while a table was small would scan it, and lock what it passes.
		"$seek", "WITH (FORCESEEK)",
		"$held", "WITH (FORCESEEK, INDEX(job_held))",
		"$byID", "WITH (FORCESEEK, INDEX(1))",
		// Reads what is committed now, even in a caller's SNAPSHOT or SERIALIZABLE transaction.
		"$latest", "WITH (READCOMMITTEDLOCK, FORCESEEK)",
		// These pass over rows that other transactions hold, to read, or to change what is read.
		"$peek", "WITH (READCOMMITTEDLOCK, READPAST)",
		"$take", "WITH (UPDLOCK, READPAST, ROWLOCK)",
	)}, err
}

// variant is a template and its argument, which must be comparable.
type variant struct {
	name     string
	argument any
	long     bool // Whether the call has [longTexts].
}

func shaped(name string, argument any) variant { return variant{name: name, argument: argument} }

func (b *batches) render(v variant) (string, error) {
	var text strings.Builder
	err := b.templates.ExecuteTemplate(&text, v.name, v.argument)
	declare, whole := "", "$1"
	if v.long {
		declare = "DECLARE @long TABLE (ref nvarchar(12) COLLATE $binary PRIMARY KEY, body $text); " +
			"INSERT INTO @long (ref, body) SELECT N'%L' + [key], value FROM OPENJSON(@long_texts);"
		whole = "ISNULL((SELECT body FROM @long WHERE ref = LEFT($1, 12) COLLATE $$binary), $1)"
	}
	batch := regexp.MustCompile(`\$whole\(([\w.]+)\)`).ReplaceAllString(text.String(), whole)
	return b.macros.Replace(strings.ReplaceAll(batch, "$declareLong", declare)), err
}

// text returns a batch without its comments and indentation, since it is sent with every call.
func (b *batches) text(v variant) (string, error) {
	if known, ok := b.rendered.Load(v); ok {
		return known.(string), nil
	}
	text, err := b.render(v)
	if err != nil {
		return "", err
	}
	text = strings.Join(strings.Fields(regexp.MustCompile(`--.*`).ReplaceAllString(text, "")), " ")
	text = "/* jobmill " + v.name + " */ " + text
	b.rendered.Store(v, text)
	return text, nil
}

// errLockRefused is the number of the error for a lock that was not granted, say to end a deadlock.
const errLockRefused = 51222

// tryLock asks for one of the prefix's locks until the transaction ends, and sets @locked below 0
// if it is not free within the wait, in milliseconds.
func tryLock(name, mode string, wait ...string) string {
	return fmt.Sprintf("SET @resource = N'$schemaName %s ' + @prefix; "+
		"EXEC @locked = sp_getapplock @Resource = @resource, @LockMode = '%s', @LockOwner = 'Transaction', @LockTimeout = %s;",
		name, mode, append(wait, "0")[0])
}

func waitForLock(name, mode string) string {
	return tryLock(name, mode, "@lock_wait") + fmt.Sprintf(" IF @locked < 0 THROW %d, 'The lock on %s was not granted.', 1;", errLockRefused, name)
}

// jsonColumns maps "name type" pairs, in order, to the elements of a JSON array.
func jsonColumns(columns ...string) string {
	for i := range columns {
		columns[i] += fmt.Sprintf(" '$[%d]'", i)
	}
	return strings.Join(columns, ", ")
}
