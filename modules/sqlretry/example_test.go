package sqlretry_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

// scripted returns a pool on a stand-in server that gives the replies in turn.
func scripted(replies ...sqltest.Reply) (_ *sql.DB, stop func()) {
	server, err := sqltest.Start(sqltest.Script{Request: func(sqltest.Request) (reply sqltest.Reply) {
		if len(replies) > 0 {
			reply, replies = replies[0], replies[1:]
		}
		return reply
	}})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := sql.Open("sqlserver", server.ConnectionString())
	if err != nil {
		log.Fatal(err)
	}
	return pool, func() { pool.Close(); server.Close() }
}

func ExampleQuery() {
	ctx := context.Background()
	pool, stop := scripted(sqltest.Fail(1205), sqltest.Reply{
		Columns: []string{"Id", "DownloadCount"}, Rows: [][]any{{"My.Lib", 1200}},
	})
	defer stop()

	db, err := sqlretry.New(pool, sqlretry.Config{})
	if err != nil {
		panic(err)
	}
	type Package struct {
		ID        string
		Downloads int `db:"DownloadCount"`
	}
	popular, err := sqlretry.Query[Package](ctx, db,
		"SELECT Id, DownloadCount FROM PackageRegistrations WHERE DownloadCount > @p1", 1000)
	fmt.Println(popular, err)
	// Output: [{My.Lib 1200}] <nil>
}

func ExampleDB_Transact() {
	ctx := context.Background()
	pool, stop := scripted(sqltest.Reply{}, sqltest.Reply{}, sqltest.Fail(1205))
	defer stop()
	db, err := sqlretry.New(pool, sqlretry.Config{})
	if err != nil {
		panic(err)
	}

	err = db.Transact(ctx, func(ctx context.Context, tx sqlretry.Tx) error {
		if _, err := tx.ExecContext(ctx, "UPDATE Accounts SET Balance -= @p1 WHERE Id = @p2", 10, 1); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE Accounts SET Balance += @p1 WHERE Id = @p2", 10, 2)
		return err
	})
	fmt.Println(err)
	// Output: <nil>
}
