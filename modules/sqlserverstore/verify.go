package sqlserverstore

import (
	"context"
	"database/sql"
	"encoding/xml"
	"errors"
	"fmt"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"
)

// Describe returns the server's version and the settings that matter to the queue, by name.
// A setting that the server does not have is left out.
func (s *Store) Describe(ctx context.Context) (map[string]string, error) {
	names := []string{
		"version", "edition", "database", "compatibility_level", "collation",
		"read_committed_snapshot", "snapshot_isolation", "delayed_durability", "updateability", "optimized_locking",
	}
	facts := map[string]string{"schema": s.cfg.Schema}
	b := s.newBatch("", false)
	b.query("describe", func(row *row) {
		for _, name := range names {
			if value := strings.Join(strings.Fields(row.text()), " "); value != "" {
				facts[name] = value
			}
		}
	})
	if err := s.run(ctx, b); err != nil {
		return nil, err
	}
	return facts, nil
}

// DropSchema drops the queue's tables, with every job of every prefix, and then their schema.
// If the schema holds anything else, it fails and drops nothing. The store can only be closed afterwards.
func (s *Store) DropSchema(ctx context.Context) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	if err := s.runScript(ctx, "drop schema"); err != nil {
		return fmt.Errorf("sqlserverstore: drop the schema %s: %w", s.cfg.Schema, err)
	}
	return nil
}

// CheckPlans has the server compile every statement of Read and Write, without running any, and fails if one does not
// compile, or if one that workers or enqueues use would scan a table. It needs the right SHOWPLAN.
// On an engine that shows no plans, the error wraps [errors.ErrUnsupported].
func (s *Store) CheckPlans(ctx context.Context) error {
	err := s.connections.useOnce(ctx, func(conn *sql.Conn) error {
		if _, err := conn.ExecContext(ctx, "SET SHOWPLAN_XML ON"); err != nil {
			return err
		}
		// An engine that ignores that option would run the samples.
		plans, err := showPlans(ctx, conn, "SELECT 'no plan'")
		if err != nil {
			return err
		}
		if len(plans) == 0 {
			return fmt.Errorf("this engine shows no plans: %w", errors.ErrUnsupported)
		}
		var faults []error
		for _, sample := range s.hotSamples() {
			plans, err := sample.plans(ctx, conn)
			faults = append(faults, err)
			for _, plan := range plans {
				faults = append(faults, findScans(plan, s.cfg.Schema))
			}
		}
		for _, sample := range s.otherSamples() {
			_, err := sample.plans(ctx, conn)
			faults = append(faults, err)
		}
		return errors.Join(faults...)
	})
	if err != nil {
		return fmt.Errorf("sqlserverstore: check the plans: %w", err)
	}
	return nil
}

func (b *batch) plans(ctx context.Context, conn *sql.Conn) ([]string, error) {
	text, err := b.standalone()
	if err != nil {
		return nil, err
	}
	plans, err := showPlans(ctx, conn, text)
	if err == nil && len(plans) == 0 {
		err = errors.New("the server gave no plan for a batch")
	}
	return plans, err
}

// standalone returns the batch with its parameters declared, as one would paste it into a query window.
func (b *batch) standalone() (string, error) {
	text, args, err := b.text()
	var declarations strings.Builder
	for _, arg := range args {
		if value, isText := arg.Value.(mssql.NVarCharMax); isText {
			fmt.Fprintf(&declarations, "DECLARE @%s nvarchar(max) = N'%s';\n", arg.Name, strings.ReplaceAll(string(value), "'", "''"))
		} else {
			fmt.Fprintf(&declarations, "DECLARE @%s bigint = %d;\n", arg.Name, arg.Value)
		}
	}
	return declarations.String() + text, err
}

const planStart = "<ShowPlanXML"

func showPlans(ctx context.Context, conn *sql.Conn, text string) (plans []string, _ error) {
	rows, err := conn.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		err := visitRows(rows, func(row *row) {
			// This also drops any declaration of UTF-16, which the text no longer is.
			if _, plan, found := strings.Cut(row.text(), planStart); found {
				plans = append(plans, planStart+plan)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return plans, rows.Err()
}

// planNode is an element of a plan, with the attributes that matter here.
type planNode struct {
	XMLName       xml.Name
	StatementText string     `xml:",attr"`
	PhysicalOp    string     `xml:",attr"`
	Schema        string     `xml:",attr"`
	Table         string     `xml:",attr"`
	Children      []planNode `xml:",any"`
}

// findScans returns an error for each operator of a plan that scans one of the schema's tables, but for the
// single row of store_format.
func findScans(plan, schema string) error {
	var root planNode
	if err := xml.Unmarshal([]byte(plan), &root); err != nil {
		return fmt.Errorf("read a plan: %w", err)
	}
	var scans []error
	var walk func(node planNode, statement, operator string)
	walk = func(node planNode, statement, operator string) {
		if node.StatementText != "" {
			statement = strings.TrimSpace(node.StatementText)
		}
		if node.PhysicalOp != "" {
			operator = node.PhysicalOp
		}
		ours := node.XMLName.Local == "Object" && strings.EqualFold(node.Schema, "["+schema+"]") && node.Table != "[store_format]"
		if ours && strings.HasSuffix(operator, " Scan") {
			scans = append(scans, fmt.Errorf("%s of %s in %.120q", operator, node.Table, statement))
		}
		for _, child := range node.Children {
			walk(child, statement, operator)
		}
	}
	walk(root, "", "")
	return errors.Join(scans...)
}
