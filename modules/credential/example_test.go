package credential_test

import (
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/credential"
)

func Example() {
	cache := credential.New(credential.Config{})
	login, err := cache.Get(credential.Managed("11111111-2222-3333-4444-555555555555"))
	if err != nil {
		log.Fatal(err)
	}
	options := cache.ClientOptions() // Give both to any Azure SDK client.

	again, _ := cache.Get(credential.Managed("11111111-2222-3333-4444-555555555555"))
	fmt.Println(login == again, options.Transport == cache.HTTPClient())
	// Output: true true
}
