package msistorage_test

import (
	"fmt"

	"github.com/jobmill/jobmill/modules/msistorage"
)

func Example() {
	clients, err := msistorage.New(msistorage.Config{})
	if err != nil {
		panic(err)
	}
	blobs, err := clients.Blobs("UseDevelopmentStorage=true")
	if err != nil {
		panic(err)
	}
	blob := blobs.Container("packages").NewBlobClient(msistorage.PackagePath("My.Lib", "1.0.0-RC"))
	fmt.Println(blob.URL())
	// Output: http://127.0.0.1:10000/devstoreaccount1/packages/my.lib.1.0.0-rc.nupkg
}

func ExampleBackupPath() {
	fmt.Println(msistorage.BackupPath("My.Lib", "2.0.0", "aB+c/D=="))
	// Output: packages/my.lib/2.0.0/aB%2Bc%2FD%3D%3D.nupkg
}
