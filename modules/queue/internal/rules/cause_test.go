package rules

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

func TestErrorsShareAGroupOnlyIfTheirCauseIsAlike(t *testing.T) {
	azure := func(status, code string) string {
		return "GET https://store.example/files/17\n-----\nRESPONSE " + status + "\nERROR CODE: " + code +
			"\n-----\nRequestId: " + driver.NewID().String()
	}
	groups := [][]string{
		{"order 7 timed out after 1.5s", "order 123 timed out after 30s"},
		{"post 1: status 503", "post 2: status 503"},
		{"post 1: status 401"},
		{"send to ada@example.com: smtp: connection refused", "send to <bo.b+x@mail.example>: smtp: connection refused"},
		{"POST https://pay.example/v1/charges: 503", "POST https://pay.example/v1/charges/ch_9?key=abc: 503"},
		{"POST https://pay.example/v1/charges: 402"},
		{"POST https://tax.example/v1/charges: 503"},
		{`Post "https://pay.example/users/ada": EOF`, `Post "https://pay.example/users/bob": EOF`},
		{"mssql: error 1205"},
		{"mssql: error 2627"},
		{"ERROR: failed (SQLSTATE 40001)"},
		{"ERROR: failed (SQLSTATE 40P01)"},
		{"error: 17 rows are bad", "error: 4 rows are bad"},
		{"dial tcp db1:5432: connection refused"},
		{"dial tcp cache2:6379: connection refused"},
		{"read tcp 10.0.0.1:51000->10.0.0.9:5432: reset", "read tcp 10.0.0.2:1400->10.0.0.9:5432: reset"},
		{"lock order:17 at 12:30 is held", "lock order:503 at 13:45 is held"},
		{"order 404 is late", "order 503 is late"},
		{`no user "ada"`, `no user "bob"`},
		{"open /data/ada.csv: no such file", "open /data/in/bob.csv: no such file"},
		{`reply {"error":"card_declined"}`},
		{`reply {"error":"rate_limited"}`},
		{lostWorkerError(&Worker{}), lostWorkerError(&Worker{WorkerData: WorkerData{Profile: Profile{Name: "web one"}}})},
		{"StatusCode=404"},
		{"StatusCode=409"},
		{"bad zip code 90210", "bad zip code 10001"},
		{"validation failed:\nname missing", "validation failed:\r\n  name missing\r\n"},
		{"validation failed:\ndisk full"},
		{azure("403: 403 Forbidden", "AuthorizationFailure"), azure("403: 403 Forbidden", "AuthorizationFailure") + "\nand more"},
		{azure("403: 403 Forbidden", "AccountIsDisabled")},
	}
	seen := map[int64]int{}
	for group, texts := range groups {
		for _, text := range texts {
			failure := FailureOf("k", text)
			if earlier, known := seen[failure]; known {
				assert.Equal(t, group, earlier, text)
			}
			seen[failure] = group
		}
	}
	assert.Len(t, seen, len(groups))
	assert.Equal(t, "GET https://store.example/files/17 RESPONSE 404 ERROR CODE: Gone", Gist(azure("404", "Gone")))
}
