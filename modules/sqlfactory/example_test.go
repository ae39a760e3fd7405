package sqlfactory_test

import (
	"context"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func ExampleOpen() {
	ctx := context.Background()
	server, err := sqltest.Start(sqltest.Script{Request: func(sqltest.Request) sqltest.Reply { return sqltest.Value(42) }})
	if err != nil {
		panic(err)
	}
	defer server.Close()
	connectionString := server.ConnectionString()

	db, err := sqlfactory.Open(sqlfactory.Config{Name: "Gallery", ConnectionString: sqlfactory.Fixed(connectionString)})
	if err != nil {
		panic(err)
	}
	defer db.Close()
	count, err := sqlretry.Scalar[int](ctx, db, "SELECT COUNT(*) FROM Packages")
	fmt.Println(count, err)
	// Output: 42 <nil>
}

func ExampleFromSettings() {
	type Reports struct{} // A constructor asks for *sqlfactory.DB[Reports].
	type Archive struct{}
	providers := []func(*dig.Container) error{
		sqlfactory.Provide,
		sqlfactory.FromSettings[Reports]("ReportsDb"),
		sqlfactory.FromArgument[Archive]("ArchiveDatabase"),
	}

	c := dig.New()
	for _, provide := range providers {
		fmt.Println(provide(c))
	}
	// Output:
	// <nil>
	// <nil>
	// <nil>
}
