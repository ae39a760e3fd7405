package rules

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

func TestAStepComesBackAsItWasStored(t *testing.T) {
	const writtenAt = driver.Time(1_700_000_000_000_000)
	common := journal.Step{Name: "a", Kind: journal.Call, State: journal.Succeeded, Began: 3, Ended: 4, Took: 5 * time.Microsecond}
	withResult, retried := common, common
	withResult.Result = json.RawMessage(`{"a": "<b>"}`)
	retried.Failures, retried.Error, retried.Result = 2, `a "quoted" error`, json.RawMessage(`1`)

	for want, step := range map[string]journal.Step{
		`{"b":3,"e":4,"t":5}`:                                                 common,
		`{"b":3,"e":4,"t":5,"r":{"a": "<b>"}}`:                                withResult,
		`{"b":3,"e":4,"t":5,"error":"a \"quoted\" error","failures":2,"r":1}`: retried,
	} {
		data := encodeStep(&step)
		assert.Equal(t, want, string(data))
		step.StartedAt = (writtenAt - 5).UTC()
		steps, err := DecodeSteps([]driver.Record{{RecordKey: stepKey(driver.NewID(), "a"), At: writtenAt, Data: data}})
		require.NoError(t, err)
		assert.Equal(t, []journal.Step{step}, steps)
	}
}
