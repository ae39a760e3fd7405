package secretinject_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/secretinject"
)

func Example() {
	getenv := func(name string) string { return map[string]string{"SECRET_API_KEY": "k-123"}[name] }

	injector, err := secretinject.New(secretinject.Use(secretinject.Environment(getenv)), secretinject.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(injector.Resolve(context.Background(), "token $$Api-Key$$"))
	// Output: token k-123 <nil>
}
