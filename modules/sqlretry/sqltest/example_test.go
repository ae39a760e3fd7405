package sqltest_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func Example() {
	deadlocked := false
	server, err := sqltest.Start(sqltest.Script{Request: func(sqltest.Request) sqltest.Reply {
		if !deadlocked {
			deadlocked = true
			return sqltest.Fail(1205)
		}
		return sqltest.Value(42)
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	connectionString := server.ConnectionString() // Give this to the code that you test.

	pool, err := sql.Open("sqlserver", connectionString)
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	db, err := sqlretry.New(pool, sqlretry.Config{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(sqlretry.Scalar[int](context.Background(), db, "SELECT COUNT(*) FROM Packages"))
	// Output: 42 <nil>
}
