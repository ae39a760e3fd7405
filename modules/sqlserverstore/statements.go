package sqlserverstore

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
)

//go:embed tsql migrations
var sources embed.FS

// The numbers of the errors that the store looks for. Those from 50000 on are thrown by its own T-SQL.
const (
	errLockTimeout  = 1222
	errDeadlock     = 1205
	errDuplicateKey = 2627
	errOlderWorkers = 51001
	errTooNew       = 51002
	errTxEnded      = 51003
	errLockRefused  = 51222
	errConflict     = 51409
)

const (
	// binary compares names by their bytes, whatever the database's own collation is.
	binary = "COLLATE Latin1_General_100_BIN2"
	// mostMerged bounds the rows of one lane, and the appended tallies, that one write merges.
	mostMerged = 1000
	// longestText is the most characters that an nvarchar(max) holds.
	longestText = 1<<30 - 1
)

// setting is what the text of a statement depends on, apart from the schema.
type setting struct {
	inTx          bool // It runs in a caller's transaction.
	snapshotReads bool // The database has READ_COMMITTED_SNAPSHOT on.
	longTexts     bool // The batch has loaded the table @long.
}

// statements renders the T-SQL of one schema from the templates in tsql and migrations.
type statements struct {
	templates *template.Template
	macros    *strings.Replacer
	compacted sync.Map // From a statementKey to its text.
}

type statementKey struct {
	name string
	setting
}

func newStatements(schema string) (*statements, error) {
	if !regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,49}$`).MatchString(schema) {
		const rule = "must be 1 to 50 ASCII letters, digits or underscores, and not start with a digit"
		return nil, fmt.Errorf("sqlserverstore: the schema %.80q %s", schema, rule)
	}
	s := &statements{macros: strings.NewReplacer(
		"$schemaName", schema,
		"$schema", "["+schema+"]",

		"$binary", binary,
		"$id", "char(36) "+binary,
		"$lane", "char(32) "+binary,
		"$name", "varchar(160) "+binary,
		"$key", "varchar(810) "+binary,

		"$version", strconv.Itoa(FormatVersion),
		"$mostMerged", strconv.Itoa(mostMerged),
		"$longest", strconv.Itoa(longestText),
		"$shortly", strconv.FormatInt(shortly.Microseconds(), 10),
		"$copied", strconv.Itoa(int(stageCopied)),

		"$lockTimeout", strconv.Itoa(errLockTimeout),
		"$duplicateKey", strconv.Itoa(errDuplicateKey),
		"$olderWorkers", strconv.Itoa(errOlderWorkers),
		"$tooNew", strconv.Itoa(errTooNew),
		"$txEnded", strconv.Itoa(errTxEnded),
		"$lockRefused", strconv.Itoa(errLockRefused),
		"$conflict", strconv.Itoa(errConflict),
	)}
	var err error
	s.templates, err = template.New("").Funcs(s.functions(setting{})).ParseFS(sources, "tsql/*.sql", "migrations/*.sql")
	return s, err
}

func (s *statements) functions(in setting) template.FuncMap {
	return template.FuncMap{
		"rows": in.rows, "hints": in.hints, "committed": in.committed, "unescaped": unescaped, "format2Tables": format2Tables,
		"exec": func(name string) (string, error) {
			text, err := s.render(name, in)
			return "EXEC (N'\n" + strings.ReplaceAll(strings.Trim(text, "\n"), "'", "''") + "');", err
		},
	}
}

// render returns a statement as it is written.
func (s *statements) render(name string, in setting) (string, error) {
	templates, err := s.templates.Clone()
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = templates.Funcs(s.functions(in)).ExecuteTemplate(&text, name, nil)
	return s.macros.Replace(text.String()), err
}

// compact returns a statement on one line and without its comments, as it is sent.
func (s *statements) compact(name string, in setting) (string, error) {
	key := statementKey{name, in}
	if known, ok := s.compacted.Load(key); ok {
		return known.(string), nil
	}
	text, err := s.render(name, in)
	if err != nil {
		return "", err
	}
	text = regexp.MustCompile(`--.*`).ReplaceAllString(text, "")
	text = "/* " + name + " */ " + strings.Join(strings.Fields(text), " ") + "\n"
	s.compacted.Store(key, text)
	return text, nil
}

// hints is for a table whose locked rows are waited for. In a caller's transaction it reads what is committed now,
// whatever the isolation level, and keeps no lock on what it only reads.
func (in setting) hints(others ...string) string {
	if in.inTx {
		others = slices.Concat([]string{"READCOMMITTEDLOCK"}, others)
	}
	return with(others)
}

// committed is for a table that is read without waiting: from a snapshot, or else by passing over locked rows.
func (in setting) committed(others ...string) string {
	if !in.snapshotReads {
		others = slices.Concat([]string{"READCOMMITTEDLOCK", "READPAST"}, others)
	}
	return with(others)
}

func with(hints []string) string {
	if len(hints) == 0 {
		return ""
	}
	return "WITH (" + strings.Join(hints, ", ") + ")"
}

// rows returns a derived table over a parameter that a [table] has filled. Each column is a name and a type:
// one of T-SQL's, or one of those that the methods of [table] write.
func (in setting) rows(parameter, columns string) string {
	var values, declarations []string
	for i, column := range strings.Split(columns, ",") {
		name, kind, _ := strings.Cut(strings.TrimSpace(column), " ")
		sqlType, value := in.column(name, kind)
		if value != name {
			value += " AS " + name
		}
		values = append(values, value)
		declarations = append(declarations, fmt.Sprintf("%s %s '$[%d]'", name, sqlType, i))
	}
	return fmt.Sprintf("(SELECT %s FROM OPENJSON(%s) WITH (%s))", strings.Join(values, ", "), parameter, strings.Join(declarations, ", "))
}

// column returns the type in which a column is sent, and the expression for its value.
func (in setting) column(name, kind string) (sqlType, value string) {
	switch kind {
	case "id":
		return "char(36)", name + " $binary"
	case "lane":
		return "char(32)", name + " $binary"
	case "key":
		return "varchar(810)", name + " $binary"
	case "time":
		return "bigint", fmt.Sprintf("CASE WHEN %[1]s < 0 THEN %[1]s + @shift ELSE %[1]s END", name)
	case "minute":
		return "bigint", fmt.Sprintf("CASE WHEN %[1]s = -1 THEN @now / 60000000 ELSE %[1]s END", name)
	case "json":
		value = unescaped(name)
		if in.longTexts {
			value = fmt.Sprintf("ISNULL((SELECT body FROM @long WHERE ref = LEFT(%s, 12) $binary), %s)", name, value)
		}
		return fmt.Sprintf("nvarchar(%d)", longestShortText), value
	}
	return kind, name
}

// unescaped returns the expression that undoes what [table.json] has done to a value.
func unescaped(name string) string {
	value := name + " $binary"
	for _, escape := range jsonEscapes() {
		value = fmt.Sprintf("REPLACE(%s, N'%s', NCHAR(%d))", value, escape.standIn, escape.char)
	}
	return value
}
