package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/queue"
)

func TestHealthNamesABlockedKeyAndFails(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	assert.Equal(t, "Nothing is stuck.\n", s.ok("health"))
	assert.Equal(t, "[]\n", s.ok("health", "--json"))

	first := s.add(q, "login with Password=hunter2-hunter2 failed", queue.Ordered("customer", "acme"))
	s.add(q, "second", queue.Ordered("customer", "acme"))
	s.failAll(q)

	r := s.run("health")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `Stopped: .*customer:acme`, r.out)
	assert.Contains(t, r.out, "jobmill jobs show "+first)
	assert.NotContains(t, r.out, "hunter2")
}
