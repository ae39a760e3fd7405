package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow/flowtest"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
)

const day = 24 * time.Hour

// shop is the program on a bench, with one sign-up under way.
type shop struct {
	*testing.T
	signUps *signUps
	mux     *http.ServeMux
	printed strings.Builder
	id      queue.ID
}

func newShop(t *testing.T, b *queuetest.Bench, seats int) *shop {
	s := &shop{T: t, mux: http.NewServeMux()}
	var err error
	s.signUps, err = newSignUps(Options{CoolingOff: 30 * day, Seats: seats}, b.Store,
		newPrinter(host.Streams{Stdout: &s.printed}))
	require.NoError(t, err)
	signUp.Handle(b.Worker, s.signUps.onboard)
	newDesk(b.Queue, work.Telemetry{}).routes()(s.mux)

	var accepted struct{ ID queue.ID }
	require.NoError(t, json.Unmarshal(s.call("POST /signups", `{"Email": "ada@example.com"}`).Body.Bytes(), &accepted))
	s.id = accepted.ID
	b.RunUntilIdle()
	return s
}

func (s *shop) call(route, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(strings.Replace(route, "{id}", s.id.String(), 1), " ")
	w := httptest.NewRecorder()
	s.mux.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

func (s *shop) confirm() int { return s.call("POST /signups/{id}/confirm", `{"Name": "pro"}`).Code }

// deeds returns the first word of each thing that the outside services have done.
func (s *shop) deeds() (words []string) {
	for line := range strings.Lines(s.printed.String()) {
		words = append(words, strings.Fields(line)[0])
	}
	return words
}

func TestGraph(t *testing.T) { require.NoError(t, program().Check()) }

func TestASignUpSurvivesACrashAnywhere(t *testing.T) {
	flowtest.CrashAfterEachStep(t, queuetest.Config{}, func(t *testing.T, b *queuetest.Bench) {
		s := newShop(t, b, 1)
		s.confirm()
		b.Advance(30 * day)
		assert.Equal(t, queue.Succeeded, b.Job(s.id).State)
		assert.Equal(t, []string{"mailed", "charged"}, s.deeds())
	})
}

func TestCancellingRefunds(t *testing.T) {
	flowtest.CrashAfterEachStep(t, queuetest.Config{}, func(t *testing.T, b *queuetest.Bench) {
		s := newShop(t, b, 1)
		assert.Equal(t, []int{http.StatusAccepted, http.StatusAccepted}, []int{s.confirm(), s.confirm()})
		b.Advance(day)
		assert.Contains(t, s.call("GET /signups/{id}", "").Body.String(), "cooling off")
		assert.Equal(t, http.StatusAccepted, s.call("POST /signups/{id}/cancel", "").Code)
		b.RunUntilIdle()
		assert.Equal(t, queue.Cancelled, b.Job(s.id).State)
		assert.Equal(t, []string{"mailed", "charged", "refunded"}, s.deeds())
	})
}

func TestARetryChargesARefundedCustomerAgain(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	s := newShop(t, b, 0)
	s.confirm()
	b.Advance(30 * day)
	assert.Contains(t, b.Job(s.id).LastError(), "no seat is free")

	s.signUps.Seats = 1
	require.NoError(t, b.Queue.Retry(t.Context(), s.id))
	b.Advance(30 * day)
	assert.JSONEq(t, `{"state": "succeeded", "result": "active"}`, s.call("GET /signups/{id}", "").Body.String())
	assert.Equal(t, []string{"mailed", "charged", "refunded", "charged"}, s.deeds())
}

func TestALateConfirmationIsRefused(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	s := newShop(t, b, 1)
	b.Advance(2 * day)
	assert.Equal(t, http.StatusGone, s.confirm())
	assert.JSONEq(t, `"lapsed"`, string(b.Job(s.id).Result))
}

func TestBadRequests(t *testing.T) {
	s := newShop(t, queuetest.New(t, queuetest.Config{}), 1)
	assert.Equal(t, http.StatusBadRequest, s.call("POST /signups", `{"Email": "ada"}`).Code)
	assert.Equal(t, http.StatusBadRequest, s.call("POST /signups/{id}/confirm", `{"Name": "gold"}`).Code)
	assert.Equal(t, http.StatusNotFound, s.call("GET /signups/17", "").Code)
}
