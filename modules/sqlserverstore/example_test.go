package sqlserverstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
)

// This example needs a server, so it is compiled but not run.
func ExampleOpen() {
	ctx := context.Background()
	store, err := sqlserverstore.Open(ctx, os.Getenv("QUEUE_DB"), sqlserverstore.Config{Schema: "jobs"})
	if err != nil {
		log.Fatal(err)
	}
	q, err := queue.New(store, queue.Config{Prefix: "billing"})
	if err == nil {
		_, err = queue.Kind[string]("mail").Enqueue(ctx, q, "ada@example.com")
	}
	fmt.Println(err, store.Close())
}

func ExampleMigrationSQL() {
	script, err := sqlserverstore.MigrationSQL("jobs")
	fmt.Println(strings.Contains(script, "CREATE TABLE [jobs].job ("), err)
	_, err = sqlserverstore.MigrationSQL("jobs]; DROP TABLE users --")
	fmt.Println(err != nil)
	// Output:
	// true <nil>
	// true
}

func ExampleIsConnectionString() {
	for _, database := range []string{
		"jobs.db", "data/env=prod/jobs.db", "Server=db.example;Database=app", "Password=x; data source = db", "sqlserver://db.example",
	} {
		fmt.Println(sqlserverstore.IsConnectionString(database))
	}
	// Output:
	// false
	// false
	// true
	// true
	// true
}
