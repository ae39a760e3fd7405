package appinsights

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// These are the service's limits on text.
const (
	maxKey      = 150
	maxName     = 1024
	maxProperty = 8192
	maxMessage  = 32768
)

type envelope struct {
	Name     string            `json:"name"`
	Time     time.Time         `json:"time"`
	Sequence string            `json:"seq,omitempty"`
	Key      string            `json:"iKey"`
	Tags     map[string]string `json:"tags"`
	Data     struct {
		Type string `json:"baseType"`
		Base fields `json:"baseData"`
	} `json:"data"`
}

// fields are an item's own, which differ by its kind.
type fields map[string]any

// newEnvelope makes an item of a kind such as "Message". Its custom dimensions are attrs, over the
// job's dimensions: the resource's attributes that have no dot.
func newEnvelope(kind string, at time.Time, res *resource.Resource, attrs []attribute.KeyValue, base fields) envelope {
	e := envelope{Name: "Microsoft.ApplicationInsights." + kind, Time: at.UTC(), Tags: map[string]string{}}
	properties := map[string]string{}
	set := func(attr attribute.KeyValue) {
		properties[redact.Cut(string(attr.Key), maxKey)] = redact.Cut(attr.Value.String(), maxProperty)
	}
	for _, attr := range res.Attributes() {
		switch {
		case attr.Key == "service.name":
			e.Tags["ai.cloud.role"] = attr.Value.AsString()
		case attr.Key == "host.name":
			e.Tags["ai.cloud.roleInstance"] = attr.Value.AsString()
		case !strings.Contains(string(attr.Key), "."):
			set(attr)
		}
	}
	for _, attr := range attrs {
		set(attr)
	}
	base["ver"], base["properties"] = 2, properties
	e.Data.Type, e.Data.Base = kind+"Data", base
	return e
}

// within ties e to an operation and to the span that it happened in.
func (e envelope) within(operation trace.TraceID, parent trace.SpanID) envelope {
	if operation.IsValid() {
		e.Tags["ai.operation.id"] = operation.String()
	}
	if parent.IsValid() {
		e.Tags["ai.operation.parentId"] = parent.String()
	}
	return e
}
