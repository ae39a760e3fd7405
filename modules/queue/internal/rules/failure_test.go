package rules

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

func TestErrorsShareAGroupOnlyIfTheirCauseIsAlike(t *testing.T) {
	azure := func(status, code string) string {
		return "GET https://store.example/files/17\n-----\nRESPONSE " + status + "\nERROR CODE: " + code + "\n-----\nRequestId: " + driver.NewID().String()
	}
	groups := [][]string{
		{"order 7 timed out after 1.5s", "order 123 timed out after 30s"},
		{"post 1: status 503", "post 2: status 503"},
		{"post 1: status 401"},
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
