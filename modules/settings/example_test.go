package settings_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

type Archive struct {
	Container string `settings:",required"`
	BatchSize int
	KeepFor   time.Duration
}

func (a *Archive) SetDefaults() { a.BatchSize = 100 }

func ExampleParse() {
	file, err := settings.Parse([]byte(`{"GalleryDb": {"ConnectionString": "Password=$$db$$"}, /* comment */ }`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Lookup("gallerydb:connectionstring"))
	// Output: Password=$$db$$ true
}

func Example() {
	ctx := context.Background()
	source, err := settings.Open("testdata/job.json", settings.Config{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	all := settings.New(source, nil) // Or an injector's Resolve, for secrets.

	archive, err := settings.SectionOf[Archive](all).Get(ctx)
	fmt.Println(archive, err)

	policy := work.Policy{MaxAttempts: 3}
	err = all.Bind(ctx, "Orders:Policy", &policy)
	fmt.Println(policy.Timeout, policy.MaxAttempts, err)
	// Output:
	// {backups 100 720h0m0s} <nil>
	// 1m30s 3 <nil>
}
